# As mgir_cassi_cpu, for a filter array.
extends: mgir_cassi_cpu
camera: {mask: fabry-perot}
data: {crop: 40}
train: {queries: [14, 20, 20]}
