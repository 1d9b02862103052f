# MGIR in minutes on a laptop. It runs as it is; give your own with --data.train, --data.val and --camera.mask.
# It corrects the linear solver's cube; `--model.args.inputs mask` is nearer the paper, and learns far more slowly.
model: {name: mgir, args: {inputs: estimate}}
camera: {mask: random}
data: {train: generated, val: generated, crop: [16, 96]}
train:
  minutes: 10
  batch_size: 1
  loss: rmse
  queries: [14, 8, 48]
  between_bands: true
  optimizer: muon
  lr: 4e-3
  schedule: linear
  warmup: 20
  clip: 0.2
  validations: 1
