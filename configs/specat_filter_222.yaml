# Table 3, row 4.
extends: specat_filter
model: {label: "SPECAT [2, 2, 2]", args: {blocks: [2, 2, 2]}}
