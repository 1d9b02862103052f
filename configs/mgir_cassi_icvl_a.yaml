# MGIR-A, on which Tables IV-IX vary one key each; docs/mgir.md lists them.
extends: mgir_cassi_icvl_spectral
model:
  label: MGIR-A
  args: {width: 32, depths: [2, 2, 2, 2], embedding: dense, aggregator_width: 32}
