# MGIR's Table III: trained on CAVE, scored on the ten KAIST scenes.
model: {name: mgir}
camera: {mask: data/TSA_simu_data/mask.mat, wavelengths: benchmark, step: 2}
data:
  train: data/cave_1024_28
  test: data/TSA_simu_data/Truth
  crop: 256
  augment: flips
train:
  steps: 375000 # 300 epochs; the paper does not say of how many crops, so the field's 5,000
  batch_size: 4
  loss: rmse
  optimizer: adam
  lr: 4e-4
  schedule: cosine
  validations: 30
