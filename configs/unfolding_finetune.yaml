# Fine-tunes the shipped weights on your camera, of either kind. Give --camera.mask, and your own scenes with
# --data.train and --data.val.
model: {name: unfolding, init: pretrained}
data: {train: generated, val: generated, crop: [32, 128], mosaic: 0.2, relight: 0.1}
train:
  minutes: 10
  batch_size: 2
  loss: sample_rmse
  optimizer: muon
  lr: 5e-4
  schedule: linear
  warmup: 20
  clip: 0.05
  validations: 3
