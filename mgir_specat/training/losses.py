"""Losses, as means that can be added up over passes and processes before any root is taken."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..models.base import Reconstructor
from .batches import Batch
from .config import TrainConfig

# Keeps the root's slope finite at a perfect fit.
TINY = 1e-12


class Task(nn.Module):
    """Batch in, the loss's means out."""

    def __init__(self, model: Reconstructor, config: TrainConfig) -> None:
        super().__init__()
        self.model, self.kind, self.measurement_weight = model, config.loss, config.measurement_weight

    @property
    def takes_root(self) -> bool:
        """Whether the gradient of one sample depends on the rest of the batch."""
        return self.kind in ("rmse", "dual")

    def forward(self, batch: Batch) -> Tensor:
        camera = batch.camera
        output = self.model.sample(batch.measurement, camera, batch.grid).float()
        if self.kind == "l1":
            return functional.l1_loss(output, batch.target)[None]
        error = output - batch.target
        if self.kind == "sample_rmse":
            return (error.square().mean((1, 2, 3)) + TINY).sqrt().mean()[None]
        means = [error.square().mean()]
        if self.kind == "dual":
            means.append(functional.mse_loss(camera(output), batch.measurement) * (2 / camera.bands) ** 2)
        return torch.stack(means)

    def loss(self, means: Tensor) -> Tensor:
        """From the means over the whole global batch."""
        if not self.takes_root:
            return means[0]
        roots = (means + TINY).sqrt()
        return roots[0] + self.measurement_weight * roots[1:].sum()

    def slopes(self, means: Tensor) -> Tensor:
        """The loss's derivative by each mean: the weight of each part's means in the backward pass."""
        means = means.detach().requires_grad_()
        return torch.autograd.grad(self.loss(means), means)[0]
