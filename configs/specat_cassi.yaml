# SPECAT's recipe on the simulated CASSI benchmark. The paper reports no score for it.
extends: specat_filter
camera: {mask: data/TSA_simu_data/mask.mat, step: 2}
train: {protocol: matlab}
