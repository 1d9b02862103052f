# The unfolding model in minutes on a laptop. It runs as it is; give your own with --data.train, --data.val
# and --camera.mask.
model: {name: unfolding, args: {materials: 8, start_iterations: 5}}
camera: {mask: fabry-perot}
data: {train: generated, val: generated, crop: 80, mosaic: 0.2, patches: 9, relight: 0.25}
train:
  minutes: 10
  batch_size: 2
  loss: sample_rmse
  optimizer: muon
  lr: 2e-3
  weight_decay: 0.05
  schedule: linear
  warmup: 20
  clip: 0.05
  validations: 3
