"""Convolutions, norms and the convolutional feed-forward layer."""

import torch
from torch import Tensor, nn

from .marks import Local


def channels_last(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)


def repeat_edges(images: Tensor, rows: tuple[int, int] = (0, 0), columns: tuple[int, int] = (0, 0)) -> Tensor:
    """Replicate padding, so many before and after. Inductor fails on the gradient of `pad`'s, if channels-last."""
    for axis, (before, after) in ((2, rows), (3, columns)):
        if before or after:
            first, last = images.narrow(axis, 0, 1), images.narrow(axis, -1, 1)
            images = torch.cat([*[first] * before, images, *[last] * after], axis)
    return images


class ChannelNorm(nn.LayerNorm):
    """LayerNorm over the channels of each pixel of (B, C, ...)."""

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images.movedim(1, -1)).movedim(-1, 1)


class Pointwise(nn.Conv2d):
    """A 1x1 convolution, which is a linear layer on each pixel."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 1, bias=bias)


class Depthwise(nn.Conv2d):
    """A depthwise convolution that keeps the size."""

    def __init__(self, channels: int, size: int, bias: bool = False) -> None:
        super().__init__(channels, channels, size, padding=size // 2, groups=channels, bias=bias)


class FeedForward(Local):
    """x + F(x), where F is LayerNorm, 1x1, GELU, depthwise 3x3, GELU, 1x1."""

    def __init__(self, width: int, growth: int = 4) -> None:
        super().__init__()
        self.reach, self.growth = 1, growth
        self.norm = ChannelNorm(width)
        self.expand = Pointwise(width, growth * width, bias=False)
        self.mix = Depthwise(growth * width, 3)
        self.gelu = nn.GELU()
        self.reduce = Pointwise(growth * width, width, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.gelu(self.expand(self.norm(features)))
        return features + self.reduce(self.gelu(self.mix(hidden)))
