format_version: 1
model:
  name: mst
  args:
    blocks:
    - 1
  label: null
  liif: true
  inputs: camera
  init: null
camera:
  mask: random
  key: null
  wavelengths:
  - 450.0
  - 480.0
  - 520.0
  - 560.0
  - 600.0
  - 650.0
  step: null
  shifts: null
  curves: null
  pattern: null
  curves_scale: 1.0
  size:
  - 16
  - 24
  seed: 0
  noise:
    shot_bits: null
    efficiency: 0.4
    gain: 1.2
    read: 0.0
    bits: null
    calibration: 0.0
data:
  train: prepared
  val: prepared
  test: null
  key: null
  scale: null
  wavelengths: null
  bands: null
  average_bands: true
  crop:
  - 16
  - 16
  augment: turns
  mosaic: 0.0
  relight: 0.0
  cache: null
train:
  steps: 4
  minutes: null
  batch_size: 2
  accumulate: 1
  loss: rmse
  measurement_weight: 1.0
  optimizer: muon
  lr: 0.001
  min_lr: 1.0e-06
  schedule: cosine
  warmup: 0
  weight_decay: 0.0
  clip: null
  average: 0.9
  scales:
  - 1.0
  queries: null
  between_bands: false
  varied_cameras: 0.0
  seed: 0
  protocol: matlab
  validations: 1
  save_every: 1000
  device: cpu
  precision: float32
  compile: false
  cuda_graphs: false
