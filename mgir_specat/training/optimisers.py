"""Adam, Muon, and the learning rate's schedule."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from .config import TrainConfig

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of each of (N, rows, columns) near 1, by five Newton-Schulz steps."""
    tall = matrices.shape[1] > matrices.shape[2]
    wide = matrices.mT if tall else matrices
    wide = wide / wide.norm(dim=(1, 2), keepdim=True).clamp_min(1e-20)
    linear, cubic, quintic = NEWTON_SCHULZ
    for _ in range(5):
        gram = wide @ wide.mT
        wide = torch.baddbmm(wide, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), wide, beta=linear)
    return wide.mT if tall else wide


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised, with steps the size of Adam's.

    `torch.optim.Muon` takes no convolution kernels, and works in bfloat16, which most CPUs emulate.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.9})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for parameter in group["params"]:
            if parameter.grad is not None:
                by_shape[parameter.shape].append(parameter)
        for parameters in by_shape.values():
            gradients = torch.stack([parameter.grad for parameter in parameters])
            state = self.state[parameters[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            momentum = state["momentum"].lerp_(gradients, 1 - group["momentum"])
            steps = orthogonalise(gradients.lerp_(momentum, group["momentum"]).flatten(2))
            size = 0.2 * math.sqrt(max(steps.shape[1:]))
            torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(parameters, steps.reshape(gradients.shape).unbind(), alpha=-group["lr"] * size)


def _is_matrix(parameter: Tensor) -> bool:
    """Not a bias, a norm, a depthwise kernel or a narrow table."""
    return parameter.ndim >= 2 and min(parameter.shape[:2]) > 4


def build_optimisers(model: nn.Module, config: TrainConfig) -> list[torch.optim.Optimizer]:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    matrices = [parameter for parameter in trained if _is_matrix(parameter)]
    others = [parameter for parameter in trained if not _is_matrix(parameter)]

    def adam(parameters: list[Any], weight_decay: float) -> torch.optim.Optimizer:
        return torch.optim.AdamW(parameters, config.lr, weight_decay=weight_decay, fused=True)

    optimisers = [adam(others, 0)] if others else []
    if matrices and config.optimizer == "muon":
        optimisers.append(Muon(matrices, config.lr, config.weight_decay))
    elif matrices:
        optimisers.append(adam(matrices, config.weight_decay))
    return optimisers


def learning_rate(config: TrainConfig, step: int, progress: float) -> float:
    """At `progress`, in 0-1, through the budget."""
    share = {
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
        "linear": 1 - progress,
        "halving": 0.5 ** int(6 * progress),
        "constant": 1,
    }[config.schedule]
    floor = min(config.min_lr, config.lr) if config.schedule in ("cosine", "linear") else 0
    return (floor + (config.lr - floor) * share) * min((step + 1) / (config.warmup + 1), 1)
