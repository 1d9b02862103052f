# Table 3, row 3.
extends: specat_filter
model: {label: "SPECAT [2, 2, 1]", args: {blocks: [2, 2, 1]}}
