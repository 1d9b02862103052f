# Retrains the shipped CASSI weights. docs/model-card.md says what the scenes and the mask are.
extends: unfolding_filter_pretrained
model: {args: {materials: 0, start_iterations: 8}}
camera: {mask: data/TSA_simu_data/mask.mat}
data: {crop: [32, 128]}
train: {steps: 32000, batch_size: 2, lr: 3e-3, weight_decay: 0.02, varied_cameras: 0.7}
