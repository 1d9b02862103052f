"""Convolutions, norms and the convolutional feed-forward layer."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight
from torch.utils.checkpoint import checkpoint

# Elements of an intermediate result that stay in a CPU's cache while the next layer reads them.
CACHE_ELEMENTS = 2**20
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"


class ExtraWork:
    """Padding and overlap add operations in order to save time. They are left out while operations are counted."""

    allowed = True

    @classmethod
    @contextmanager
    def left_out(cls) -> Iterator[None]:
        cls.allowed = False
        try:
            yield
        finally:
            cls.allowed = True


def channels_last(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)


def works_in_pieces(like: Tensor) -> bool:
    """Small pieces pay on a CPU; a GPU, and the compiler, want the whole tensor."""
    return like.device.type == "cpu" and not torch.compiler.is_compiling()


def in_strips(layer: Callable[[Tensor], Tensor], images: Tensor, growth: int, halo: int = 0) -> Tensor:
    """`layer(images)`, a few rows at a time, for a layer that sees `halo` rows either way.

    `growth` is how many times larger its intermediates are than its input. Those of a large image are not
    kept for the backward pass but made again, which is about as quick as fetching them from memory.
    """
    height = images.shape[2]
    rows = max(CACHE_ELEMENTS * height // (growth * images[0].numel()), 16 * halo, 1)
    is_small = (4 if images.requires_grad else 2) * rows > height
    if is_small or not works_in_pieces(images) or (halo and not ExtraWork.allowed):
        return layer(images)
    # Even strips, so that the last is no sliver.
    rows = math.ceil(height / round(height / rows))

    def run(pixels: Tensor) -> Tensor:
        return layer(channels_last(pixels[None].movedim(3, 1))).movedim(1, 3).squeeze(0)

    outputs = []
    # Cut as (H, W, C), so that the gradients come back in that order too.
    for sample in images.movedim(1, 3):
        for top, strip in zip(range(0, height, rows), _strips(sample, rows, halo), strict=True):
            output = checkpoint(run, strip, use_reentrant=False) if strip.requires_grad else run(strip)
            outputs.append(output.narrow(0, min(halo, top), min(rows, height - top)) if halo else output)
    return torch.cat(outputs).unflatten(0, (len(images), height)).movedim(3, 1)


def _strips(pixels: Tensor, rows: int, halo: int) -> Iterator[Tensor]:
    """Runs of `rows` along the first axis, with `halo` more on each side that has them."""
    height = len(pixels)
    bounds = [(max(top - halo, 0), min(top + rows + halo, height)) for top in range(0, height, rows)]
    if not pixels.requires_grad:
        yield from (pixels[first:last] for first, last in bounds)
        return
    # A slice's gradient would be as large as the whole image; one split's is not.
    cuts = sorted(set(chain(*bounds)))
    pieces = pixels.split([last - first for first, last in pairwise(cuts)])
    for first, last in bounds:
        parts = pieces[cuts.index(first) : cuts.index(last)]
        yield torch.cat(parts) if len(parts) > 1 else parts[0]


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


def pointwise(images: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A 1x1 convolution. Dilation changes nothing in one, but sends it to oneDNN even on a single thread."""
    return functional.conv2d(images, weight, bias, dilation=2 if works_in_pieces(images) else 1)


class Pointwise(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 1, bias=bias)

    def forward(self, images: Tensor) -> Tensor:
        return pointwise(images, self.weight, self.bias)


class _WideDepthwise(torch.autograd.Function):
    """oneDNN's fast weight gradient stops at kernels three columns wide; two such calls beat its fallback."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(images, weight)
        return functional.conv2d(images, weight, bias, padding=2, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None]:
        images, weight = (saved.to(gradient.dtype) for saved in ctx.saved_tensors)
        channels, gradient = len(weight), channels_last(gradient)
        by_images = None
        if ctx.needs_input_grad[0]:
            by_images = functional.conv2d(gradient, weight.flip(2, 3), padding=2, groups=channels)
        inner = _three_columns(images, gradient)
        # With each two pixels seen as one, a neighbour is two columns away.
        outer = _three_columns(_paired(images), _paired(gradient)).unflatten(0, (2, channels)).sum(0)
        # Whole rows first: a sum that leaves so few channels is five times as slow.
        by_bias = gradient.movedim(1, 3).sum((0, 1)).sum(0) if ctx.needs_input_grad[2] else None
        return by_images, torch.cat([outer[..., :1], inner, outer[..., 2:]], 3), by_bias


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
            return _WideDepthwise.apply(images, self.weight, self.bias)
        return super().forward(images)


class FeedForward(nn.Module):
    """x + F(x), where F is LayerNorm, 1x1, GELU, depthwise 3x3, GELU, 1x1."""

    GROWTH = 4

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = ChannelNorm(width)
        self.expand = Pointwise(width, self.GROWTH * width, bias=False)
        self.mix = Depthwise(self.GROWTH * width, 3)
        self.gelu = Gelu()
        self.reduce = Pointwise(self.GROWTH * width, width, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        expand = self.norm.folded_into(self.expand)
        return in_strips(lambda strip: self._whole(strip, *expand), features, self.GROWTH, halo=1)

    def _whole(self, features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        hidden = self.gelu(pointwise(self.norm.standardised(features), weight, bias))
        return self.reduce(self.gelu(self.mix(hidden))).add_(features)
