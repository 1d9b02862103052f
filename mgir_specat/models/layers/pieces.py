"""Running a layer on a few rows at a time, which a CPU does faster than a whole image."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, pairwise

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

# Elements of an intermediate result that stay in a CPU's cache while the next layer reads them.
CACHE_ELEMENTS = 3 * 2**19
# The most of one that is kept for the backward pass. Past 32 MiB, glibc asks the system for fresh pages each time.
KEPT_ELEMENTS = 2**23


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


def in_strips(
    layer: Callable[[Tensor], Tensor], images: Tensor, growth: int, halo: int = 0, saves_memory: bool = True
) -> Tensor:
    """`layer(images)`, a few rows at a time, for a layer that sees `halo` rows either way.

    `growth` is how many times larger its intermediates are than its input. With `saves_memory`, those of a large
    image are not kept for the backward pass but made again, which adds about a tenth to a training step.
    """
    height = images.shape[2]
    keeps = images.requires_grad and not saves_memory
    rows = max((KEPT_ELEMENTS if keeps else CACHE_ELEMENTS) * height // (growth * images[0].numel()), 16 * halo, 1)
    is_small = rows >= len(images) * height if keeps else (4 if images.requires_grad else 2) * rows > height
    if is_small or not works_in_pieces(images) or (halo and not ExtraWork.allowed):
        return layer(images)
    # Even strips, so that the last is no sliver.
    rows = math.ceil(height / math.ceil(height / rows))

    def run(pixels: Tensor) -> Tensor:
        return layer(channels_last(pixels[None].movedim(3, 1))).movedim(1, 3).squeeze(0)

    outputs = []
    # Cut as (H, W, C), so that the gradients come back in that order too.
    for sample in images.movedim(1, 3):
        for top, strip in zip(range(0, height, rows), _strips(sample, rows, halo), strict=True):
            output = checkpoint(run, strip, use_reentrant=False) if strip.requires_grad and not keeps else run(strip)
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
