# The unfolding model in minutes on a laptop. It runs as it is; give your own with --data.train, --data.val
# and --camera.mask.
model: {name: unfolding, args: {start_iterations: 5}}
camera: {mask: fabry-perot}
data: {train: generated, val: generated, crop: 48, mosaic: 0.2, patches: 3, relight: 0.1}
train:
  minutes: 10
  batch_size: 4
  loss: sample_rmse
  optimizer: muon
  lr: 1.7e-3
  weight_decay: 0.05
  schedule: linear
  warmup: 20
  clip: 0.05
  validations: 3
