# Table 2, row 3: with mask attention too. Row 4, with the dual-domain loss, is specat_filter.
extends: specat_filter
model: {label: + HSA + MA}
train: {loss: rmse}
