# Table 2, row 1: spectral attention alone.
extends: specat_filter
model: {label: Baseline, args: {attention: spectral}}
train: {loss: rmse}
