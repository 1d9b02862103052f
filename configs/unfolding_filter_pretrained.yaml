# Retrains the shipped filter-array weights. docs/model-card.md says what the scenes and the mask are.
model: {name: unfolding, args: {materials: 8, start_iterations: 5}}
camera: {mask: data/masks/mask_3d.mat, wavelengths: benchmark}
data:
  train: [data/cave_256/train, "generated:12"]
  val: data/cave_256/val
  bands: "400:10:700"
  crop: 48
  mosaic: 0.2
  patches: 3
  relight: 0.1
train:
  steps: 12000
  batch_size: 4
  loss: sample_rmse
  optimizer: muon
  lr: 2e-3
  weight_decay: 0.03
  schedule: linear
  warmup: 50
  clip: 0.05
  varied_cameras: 0.6
  validations: 5
