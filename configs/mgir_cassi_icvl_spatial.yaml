# MGIR's Table II: scenes shrink by 2 or 4 before they are measured.
extends: mgir_cassi_icvl_spectral
train: {scales: [2, 4], queries: [31, 256, 256], between_bands: false}
