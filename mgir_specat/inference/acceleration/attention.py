"""Attention within groups of tokens."""

import math
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ...models.layers.attention import DotProductAttention, TokenAttention, WindowAttention
from ...models.layers.basic import ChannelNorm, Pointwise
from .casts import TakesCasts, working
from .conditions import is_exactly, is_watched_inside, runs_eagerly_on_cpu
from .convolutions import pointwise
from .memo import kept
from .strips import in_strips
from .twin import accelerates

# CUDA's fused kernels need heads of a multiple of 8 channels, and a CPU's products are quicker with them.
HEAD_MULTIPLE = 8


@accelerates(DotProductAttention)
class FastDotProductAttention(DotProductAttention):
    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None, scale: float | None = None
    ) -> Tensor:
        width = query.shape[-1]
        scale = width**-0.5 if scale is None else scale
        bias = bias if bias is None or torch.is_grad_enabled() else bias.detach()
        if bias is not None and runs_eagerly_on_cpu(query) and (bias.requires_grad or query.dtype == torch.bfloat16):
            # The CPU's fused kernel gives the bias no gradient, and in bfloat16 it is slower than this.
            query, key, value = (part.contiguous() for part in (query, key, value))
            return ((query * scale) @ key.mT).add_(bias.to(query.dtype)).softmax(-1) @ value
        if query.is_cuda and width % HEAD_MULTIPLE and value.shape[-1] == width:
            query, key, value = (functional.pad(part, (0, -width % HEAD_MULTIPLE)) for part in (query, key, value))
            return super().forward(query, key, value, bias, scale)[..., :width]
        return super().forward(query, key, value, bias, scale)


@accelerates(TokenAttention)
class FastTokenAttention(TokenAttention, TakesCasts):
    def forward(self, tokens: Tensor) -> Tensor:
        is_stock = is_exactly(self.norm, ChannelNorm) and all(
            is_exactly(x, Pointwise) for x in (self.qkv, self.project)
        )
        if not is_stock or is_watched_inside(self):
            return super().forward(tokens)
        bias = self._position_bias()
        qkv, qkv_bias = (self._padded(working(values), 0) for values in (self.qkv.weight, self.qkv.bias))
        project = self._padded(working(self.project.weight), 1)

        def attend(strip: Tensor) -> Tensor:
            batch, width, groups, length = strip.shape
            packed = pointwise(self.norm(strip), qkv, qkv_bias)
            # Parted before the heads move, so that the three gradients are joined in one copy.
            parts = packed.movedim(1, 3).reshape(batch * groups, length, 3, self.heads, -1).unbind(2)
            mixed = self.attend(*(part.transpose(1, 2) for part in parts), bias, (width // self.heads) ** -0.5)
            mixed = mixed.transpose(1, 2).reshape(batch, groups, length, -1)
            return pointwise(mixed.movedim(3, 1), project, working(self.project.bias))

        return in_strips(attend, tokens, growth=4)

    def _position_bias(self) -> Tensor | None:
        if (table := working(self.offset_bias)) is None:
            return None

        def one_hot() -> Tensor:
            return (torch.arange(len(table), device=table.device)[:, None] == self.positions.flatten()).to(table.dtype)

        # As a product, the look-up has a gradient that takes one kernel and no sort.
        return (table.T @ kept(self, table, None, one_hot)).unflatten(1, self.positions.shape)[None]

    def _padded(self, values: Any, axis: int) -> Tensor:
        """With each head's channels along `axis` filled up by zeros, which change no result."""
        head_width = self.project.in_channels // self.heads
        by_head = values.unflatten(axis, (-1, head_width))
        padding = [0, 0] * (values.ndim - axis - 1) + [0, -head_width % HEAD_MULTIPLE]
        return functional.pad(by_head, padding).flatten(axis, axis + 1)


class _Reordered(torch.autograd.Function):
    """Rows in another order. The gradient is a gather too, where `index_select`'s would be a slower sum."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, order: Tensor, inverse: Tensor) -> Tensor:
        ctx.save_for_backward(inverse)
        return rows.index_select(0, order)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return gradient.index_select(0, *ctx.saved_tensors), None, None


@accelerates(WindowAttention)
class FastWindowAttention(WindowAttention):
    def forward(self, features: Tensor) -> Tensor:
        return through_windows([self], features)


def through_windows(layers: Sequence[FastWindowAttention], features: Tensor) -> Tensor:
    """The layers in turn. One gather leads from each tiling to the next, of the runs of pixels that none parts."""
    batch, width, rows, columns = features.shape
    tilings = [(layer.size, layer.shift) for layer in layers]
    # Inductor takes many minutes over nested index arithmetic. So it gets single pixels, and only scattered tables.
    run = 1 if torch.compiler.is_compiling() else math.gcd(*chain(*tilings))

    def gathers() -> list[tuple[Tensor, Tensor]]:
        places = torch.arange(batch * rows * columns // run, device=features.device)
        # Where each of the image's runs stands, in each tiling.
        ranks = []
        for size, shift in tilings:
            order = places.view(batch, rows, -1).roll((-shift, -shift // run), (1, 2))
            order = order.view(batch, rows // size, size, -1, size // run).transpose(2, 3).flatten()
            ranks.append(places.scatter(0, order, places))
        moves = pairwise([places, *ranks, places])
        return [(places.scatter(0, new, old), places.scatter(0, old, new)) for old, new in moves]

    *to_tilings, to_image = kept(layers[0], features, (batch, rows, columns, tilings), gathers)
    runs = features.movedim(1, 3).reshape(-1, run * width)
    for layer, gather in zip(layers, to_tilings, strict=True):
        runs = _Reordered.apply(runs, *gather)
        tokens = runs.view(batch, -1, layer.size**2, width).movedim(3, 1)
        runs = runs + super(WindowAttention, layer).forward(tokens).movedim(1, 3).reshape(runs.shape)
    return _Reordered.apply(runs, *to_image).view(batch, rows, columns, width).movedim(3, 1)
