# Table 2, row 2: with spatial attention.
extends: specat_filter
model: {label: + HSA, args: {attention: spatial}}
train: {loss: rmse}
