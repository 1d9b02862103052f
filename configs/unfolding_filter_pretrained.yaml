# The shipped filter-array model's recipe, at a size for a GPU.
# docs/model-card.md says what the scenes and the mask are.
extends: unfolding_cassi_pretrained
model: {args: {widths: [32, 48, 64], materials: 8}}
camera: {mask: data/masks/mask_3d.mat}
data: {crop: 96}
train: {steps: 15000, varied_cameras: 0.6}
