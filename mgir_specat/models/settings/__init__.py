"""Each model's keys under `model.args`. Nothing here imports torch, so a wrong key is reported at once."""
