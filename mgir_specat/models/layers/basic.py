"""Convolutions, norms and the convolutional feed-forward layer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from .pieces import channels_last, in_strips, works_in_pieces

HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


class ChannelNorm(nn.LayerNorm):
    """LayerNorm over the channels of each pixel."""

    def forward(self, images: Tensor) -> Tensor:
        return self.standardised(images, self.weight, self.bias)

    def standardised(self, images: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
        # On so few channels the CPU's bfloat16 kernel takes three times as long as float32 and two casts.
        pixels = images.movedim(1, -1).to(self.weight.dtype)
        # And without a weight it takes half as long again.
        weight = torch.ones_like(self.weight) if weight is None else weight
        return functional.layer_norm(pixels, self.normalized_shape, weight, bias).to(images.dtype).movedim(-1, 1)

    def folded_into(self, layer: nn.Conv2d) -> tuple[Tensor, Tensor]:
        """The weight and bias with which the next 1x1 `layer` can take `standardised` images.

        The norm's backward pass is several times quicker with no weight to learn.
        """
        bias = (layer.weight.flatten(1) * self.bias).sum(1)
        return layer.weight * self.weight[:, None, None], bias if layer.bias is None else bias + layer.bias


class Gelu(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        if images.dtype == torch.bfloat16 or not HAS_AVX512:
            # Here oneDNN's kernel is the faster one, and it takes only tensors in their own memory order.
            return functional.gelu(images.movedim(1, -1)).movedim(-1, 1)
        return functional.gelu(images)


class _BiasGradient(torch.autograd.Function):
    """Gives a bias that `images` already hold its gradient, in a third of the time that oneDNN takes."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, bias: Tensor) -> Tensor:
        ctx.mark_dirty(images)
        return images

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        # Whole rows first: a sum straight to so few channels is five times as slow.
        return gradient, gradient.movedim(1, 3).sum((0, 1)).sum(0)


def _with_bias(convolve: Callable[[Tensor | None], Tensor], bias: Tensor | None) -> Tensor:
    if bias is None or not (bias.requires_grad and torch.is_grad_enabled()):
        return convolve(bias)
    return _BiasGradient.apply(convolve(bias.detach()), bias)


def pointwise(images: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A 1x1 convolution. Dilation changes nothing in one, but sends it to oneDNN even on a single thread."""
    if not works_in_pieces(images):
        return functional.conv2d(images, weight, bias)
    return _with_bias(partial(functional.conv2d, images, weight, dilation=2), bias)


class Pointwise(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 1, bias=bias)

    def forward(self, images: Tensor) -> Tensor:
        return pointwise(images, self.weight, self.bias)


class _WideDepthwise(torch.autograd.Function):
    """oneDNN's fast weight gradient stops at kernels three columns wide; two such calls beat its fallback.

    The bias gets its gradient from `_with_bias`.
    """

    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(images, weight)
        return functional.conv2d(images, weight, bias, padding=2, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        images, weight = (saved.to(gradient.dtype) for saved in ctx.saved_tensors)
        channels, gradient = len(weight), channels_last(gradient)
        by_images = None
        if ctx.needs_input_grad[0]:
            by_images = functional.conv2d(gradient, weight.flip(2, 3), padding=2, groups=channels)
        inner = _three_columns(images, gradient)
        # With each two pixels seen as one, a neighbour is two columns away.
        outer = _three_columns(_paired(images), _paired(gradient)).unflatten(0, (2, channels)).sum(0)
        return by_images, torch.cat([outer[..., :1], inner, outer[..., 2:]], 3), None


def _three_columns(images: Tensor, gradient: Tensor) -> Tensor:
    channels = images.shape[1]
    return conv2d_weight(images, (channels, 1, 5, 3), gradient, padding=(2, 1), groups=channels)


def _paired(images: Tensor) -> Tensor:
    pixels = images.movedim(1, 3)
    if pixels.shape[2] % 2:
        pixels = functional.pad(pixels, (0, 0, 0, 1))
    return pixels.unflatten(2, (-1, 2)).flatten(3).movedim(3, 1)


class Depthwise(nn.Conv2d):
    """A depthwise convolution that keeps the size."""

    def __init__(self, channels: int, size: int, bias: bool = False) -> None:
        super().__init__(channels, channels, size, padding=size // 2, groups=channels, bias=bias)

    def forward(self, images: Tensor) -> Tensor:
        if self.kernel_size == (5, 5) and works_in_pieces(images) and torch.is_grad_enabled():
            return _with_bias(partial(_WideDepthwise.apply, images, self.weight), self.bias)
        return super().forward(images)


class FeedForward(nn.Module):
    """x + F(x), where F is LayerNorm, 1x1, GELU, depthwise 3x3, GELU, 1x1."""

    GROWTH = 4

    def __init__(self, width: int, saves_memory: bool = True) -> None:
        super().__init__()
        self.saves_memory = saves_memory
        self.norm = ChannelNorm(width)
        self.expand = Pointwise(width, self.GROWTH * width, bias=False)
        self.mix = Depthwise(self.GROWTH * width, 3)
        self.gelu = Gelu()
        self.reduce = Pointwise(self.GROWTH * width, width, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        expand = self.norm.folded_into(self.expand)
        return in_strips(lambda strip: self._whole(strip, *expand), features, self.GROWTH, 1, self.saves_memory)

    def _whole(self, features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        hidden = self.gelu(pointwise(self.norm.standardised(features), weight, bias))
        return self.reduce(self.gelu(self.mix(hidden))).add_(features)
