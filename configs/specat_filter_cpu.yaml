# SPECAT in minutes on a laptop. It runs as it is; give your own with --data.train, --data.val and --camera.mask.
model: {name: specat}
camera: {mask: fabry-perot}
data: {train: generated, val: generated, crop: 32}
train:
  minutes: 5
  batch_size: 4
  loss: sample_rmse
  optimizer: muon
  lr: 1e-2
  schedule: linear
  warmup: 20
  clip: 0.2
  validations: 2
