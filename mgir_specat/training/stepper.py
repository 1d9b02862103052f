"""One optimiser step. Nothing in it makes the host wait for the device."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from ..devices import autocast
from ..models.base import Reconstructor
from .batches import Batch
from .config import TrainConfig
from .losses import Task
from .optimisers import build_optimisers
from .ranks import Ranks


class Stepper:
    def __init__(self, model: Reconstructor, config: TrainConfig, ranks: Ranks, device: torch.device) -> None:
        self.model, self.config, self.ranks, self.device = model, config, ranks, device
        self.task = Task(model, config)
        self.parallel: DistributedDataParallel | None = None
        if ranks.count > 1:
            unused = any(getattr(module, "skips_parameters", False) for module in model.modules())
            self.parallel = DistributedDataParallel(self.task, find_unused_parameters=unused)
        self.run: Any = self.parallel or self.task
        if config.compile or config.cuda_graphs:
            self.run = torch.compile(self.run, mode="reduce-overhead" if config.cuda_graphs else None)
        self.optimisers = build_optimisers(model, config)
        # What gets scored and saved.
        self.scored = copy.deepcopy(model).requires_grad_(False) if config.average else model

    def step(self, batches: Sequence[Batch], number: int, rate: float) -> Tensor:
        """Learn from this process's part of a global batch. Returns the loss, NaN if anything was not finite."""
        self.model.train()
        # A bad batch would spoil a batch norm's statistics already in the forward pass.
        buffers = [buffer for buffer in self.model.buffers() if buffer.is_floating_point()]
        before = [buffer.clone() for buffer in buffers]
        loss = self._backward(batches)
        with torch.no_grad():
            finite = self._guard_gradients(loss)
            for buffer, old in zip(buffers, before, strict=True):
                buffer.copy_(buffer.where(finite, old))
            for optimiser in self.optimisers:
                optimiser.param_groups[0]["lr"] = rate
                optimiser.step()
                optimiser.zero_grad()
            if self.scored is not self.model:
                self._average(number)
        return loss.where(finite, torch.nan)

    def _means(self, batch: Batch, network: Any) -> Tensor:
        with autocast(self.device, self.config.precision):
            return network(batch)

    def _backward(self, batches: Sequence[Batch]) -> Tensor:
        task, whole = self.task, None
        if task.takes_root and len(batches) > 1:
            # The root of the mean weights every pass, so the mean is needed before the first backward pass.
            with torch.no_grad():
                whole = self.ranks.mean(torch.stack([self._means(batch, task) for batch in batches]).mean(0))
        parts = []
        for batch in batches:
            with self.parallel.no_sync() if self.parallel and batch is not batches[-1] else nullcontext():
                means = self._means(batch, self.run)
                parts.append(self.ranks.mean(means.detach()))
                means.backward(task.slopes(parts[-1] if whole is None else whole) / len(batches))
        return task.loss(torch.stack(parts).mean(0))

    def _guard_gradients(self, loss: Tensor) -> Tensor:
        """Clip the gradients, or zero them all if they or the loss are not finite."""
        gradients = [p.grad for p in self.model.parameters() if p.grad is not None]
        flat = torch.cat([gradient.flatten() for gradient in gradients])
        norm = flat.norm()
        finite = (norm + loss).isfinite()
        if self.config.clip:
            flat *= (self.config.clip / norm).clamp_max(1)
        pieces = flat.where(finite, 0).split([gradient.numel() for gradient in gradients])
        # Copied back, since fused Adam needs each gradient in its parameter's memory layout.
        torch._foreach_copy_(gradients, [p.view(g.shape) for p, g in zip(pieces, gradients, strict=True)])
        return finite

    def _average(self, number: int) -> None:
        # A short memory at first, so that the random start is soon forgotten.
        decay = min(self.config.average, number / (number + 19))
        torch._foreach_lerp_(list(self.scored.parameters()), list(self.model.parameters()), 1 - decay)
        for averaged, current in zip(self.scored.buffers(), self.model.buffers(), strict=True):
            if current.is_floating_point():
                averaged.copy_(current)

    def state(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            "average": self.scored.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.scored.load_state_dict(state["average"])
        self.model.load_state_dict(state["model"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
