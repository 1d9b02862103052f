format_version: 1
model:
  name: unfolding
  args:
    stages: 2
    widths:
    - 8
    - 8
    rank: 4
    start_iterations: 3
    data_steps: true
    memory: true
    colour_fit: true
  label: null
  liif: false
  inputs: camera
  init: null
camera:
  mask: fabry-perot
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
  train: generated:1:24
  val: generated:1:24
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
  patches: 0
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
