"""Layers that follow one another: neighbours are folded together, and local ones run in strips."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby, pairwise, takewhile
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...models.layers.basic import ChannelNorm, Depthwise, FeedForward, Pointwise
from ...models.layers.convolutional import Residual
from ...models.layers.unet import Merge
from .attention import FastWindowAttention, through_windows
from .conditions import is_exactly, is_watched_inside, runs_eagerly_on_cpu
from .convolutions import keeps_size, pointwise
from .strips import in_strips
from .twin import accelerates

CONVOLUTIONS = (nn.Conv2d, Pointwise, Depthwise)
PER_PIXEL = (ChannelNorm, nn.GELU, nn.ReLU, nn.LeakyReLU, nn.SiLU, nn.Sigmoid, nn.Tanh, nn.PReLU, nn.Identity)


def _convolution_then_batch_norm(layer: nn.Conv2d, norm: nn.BatchNorm2d) -> Callable[[Tensor], Tensor]:
    assert norm.running_mean is not None and norm.running_var is not None
    weight, bias = nn.utils.fuse_conv_bn_weights(
        layer.weight,
        layer.bias,
        norm.running_mean,
        norm.running_var,
        norm.eps,
        norm.weight,
        norm.bias,
    )
    return lambda images: layer._conv_forward(images, weight, bias)


def _is_fixed_batch_norm(layer: Any) -> bool:
    return is_exactly(layer, nn.BatchNorm2d) and not layer.training and layer.track_running_stats


def _folded_pair(first: Any, second: Any) -> Callable[[Tensor], Tensor] | None:
    if is_exactly(first, *CONVOLUTIONS) and _is_fixed_batch_norm(second) and not torch.is_grad_enabled():
        return _convolution_then_batch_norm(first, second)
    return None


def _gelu_in_place(layer: nn.GELU, images: Tensor) -> Tensor:
    """Fresh memory for a large result costs several times what the GELU does."""
    torch.ops.aten.gelu_(images.movedim(1, -1), approximate=layer.approximate)
    return images


def folded(layers: Sequence[nn.Module]) -> Callable[[Tensor], Tensor]:
    """The layers in turn, as one function."""
    steps: list[Any] = []
    waiting: list[Any] = list(layers)
    for place, (before, layer) in enumerate(pairwise(layers), 1):
        if is_exactly(before, *CONVOLUTIONS) and is_exactly(layer, nn.GELU) and not torch.is_grad_enabled():
            waiting[place] = partial(_gelu_in_place, layer)  # type: ignore[arg-type]
    while waiting:
        pair = _folded_pair(*waiting[:2]) if len(waiting) > 1 else None
        steps.append(pair or waiting[0])
        del waiting[: 2 if pair else 1]
    return partial(_in_turn, steps)


def _in_turn(steps: Sequence[Callable[[Tensor], Tensor]], images: Tensor) -> Tensor:
    for step in steps:
        images = step(images)
    return images


def is_local(layer: Any) -> bool:
    if is_exactly(layer, *CONVOLUTIONS):
        return keeps_size(layer)
    return is_exactly(layer, *PER_PIXEL) or _is_fixed_batch_norm(layer)


@accelerates(nn.Sequential)
class FastSequential(nn.Sequential):
    def forward(self, images: Any) -> Any:
        if not isinstance(images, Tensor) or is_watched_inside(self):
            return super().forward(images)
        windowed: list[Any] = list(takewhile(lambda layer: isinstance(layer, FastWindowAttention), self))
        if windowed:
            images = through_windows(windowed, images)
        rest = list(self)[len(windowed) :]
        if not runs_eagerly_on_cpu(images):
            return _in_turn(rest, images)
        for are_local, group in groupby(rest, is_local):
            layers = list(group)
            convolutions = [layer for layer in layers if isinstance(layer, nn.Conv2d)]
            # An activation that works in place would change the rows that two strips share.
            if (
                are_local
                and len(convolutions) > 1
                and not any(getattr(first, "inplace", 0) for first in _before(layers))
            ):
                growth = max(layer.out_channels for layer in convolutions) / convolutions[0].in_channels
                reach = sum(int(layer.padding[0]) for layer in convolutions)
                images = in_strips(folded(layers), images, growth, reach)
            else:
                images = folded(layers)(images)
        return images


def _before(layers: Sequence[nn.Module]) -> list[nn.Module]:
    """Those before the first convolution."""
    return list(takewhile(lambda layer: not isinstance(layer, nn.Conv2d), layers))


@accelerates(Residual)
class FastResidual(Residual):
    def forward(self, features: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not is_exactly(self[-1], *CONVOLUTIONS) or is_watched_inside(self):
            return super().forward(features)
        branch = super(Residual, self).forward(features)
        return branch.add_(features) if branch.dtype == features.dtype else branch + features


@accelerates(FeedForward)
class FastFeedForward(FeedForward):
    def forward(self, features: Tensor) -> Tensor:
        if not runs_eagerly_on_cpu(features) or is_watched_inside(self):
            return super().forward(features)
        return folded([self.norm, self.expand, self.gelu, self.mix, self.gelu, self.reduce])(features).add_(features)


@accelerates(Merge)
class FastMerge(Merge):
    """Nothing is concatenated: the upsampling takes over its half of the 1x1 convolution."""

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        is_stock = is_exactly(self.up, nn.ConvTranspose2d) and is_exactly(self.fuse, Pointwise)
        if not (is_stock and runs_eagerly_on_cpu(skip)) or is_watched_inside(self):
            return super().forward(coarse, skip)
        assert self.up.bias is not None
        for_coarse, for_skip = self.fuse.weight.chunk(2, 1)
        weight, bias = functional.conv2d(self.up.weight, for_coarse), for_coarse.flatten(1) @ self.up.bias
        return pointwise(skip, for_skip, bias).add_(functional.conv_transpose2d(coarse, weight, stride=2))
