# For the real captures (Section 5.2): a fresh crop of the 660x660 mask for each sample, and shot noise.
extends: specat_cassi
camera:
  mask: data/TSA_real_data/mask.mat
  noise: {shot_bits: 11, efficiency: 0.4, gain: 1.2}
data: {train: data/CAVE_512_28, crop: 384, mosaic: 0}
train: {loss: l1}
