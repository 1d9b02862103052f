# The unfolding model in minutes on a laptop. It runs as it is; give your own with --data.train, --data.val
# and --camera.mask.
model: {name: unfolding, args: {start_iterations: 5}}
camera: {mask: fabry-perot}
data: {train: generated, val: generated, crop: 48}
train:
  minutes: 10
  batch_size: 3
  loss: sample_rmse
  optimizer: muon
  lr: 4e-3
  schedule: linear
  warmup: 20
  clip: 0.05
  validations: 3
