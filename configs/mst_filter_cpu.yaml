# MST-S under specat_filter_cpu's recipe.
extends: specat_filter_cpu
model: {name: mst}
