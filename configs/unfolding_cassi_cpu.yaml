# As unfolding_filter_cpu, for CASSI. Crops are wide, so that most columns see every band.
extends: unfolding_filter_cpu
model: {args: {materials: 0, start_iterations: 10}}
camera: {mask: random}
data: {crop: [32, 128], patches: 0, relight: 0.1}
train: {lr: 3e-3, weight_decay: 0.02}
