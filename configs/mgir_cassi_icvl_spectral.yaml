# MGIR's Table I: trained on every eighth of ICVL's 241 bands. data/README.md has the seeded split.
extends: mgir_cassi
camera: {wavelengths: "400:10:700"}
data: {train: data/icvl_241/train, test: data/icvl_241/val, average_bands: false}
train: {between_bands: true}
