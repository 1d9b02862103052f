# MST-S under specat_cassi_cpu's recipe.
extends: specat_cassi_cpu
model: {name: mst}
