# As specat_filter_cpu, for CASSI. Crops are wide, so that most columns see every band.
extends: specat_filter_cpu
camera: {mask: random}
data: {crop: [16, 128]}
train: {batch_size: 2}
