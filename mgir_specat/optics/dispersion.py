"""Shifting bands along a row and summing them, and the adjoint of that."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

# Up to this many pixels, starting an operation costs about as much as doing it, so bands go in groups.
SMALL_FRAME, GROUP = 2**17, 4


def span(shifts: Sequence[float]) -> int:
    """Columns that dispersion adds to a frame."""
    return math.ceil(max(shifts))


def _taps(shift: float) -> list[tuple[int, float]]:
    """The one or two columns that a shift lands on, with their shares."""
    column = math.floor(shift)
    fraction = shift - column
    return [(column, 1 - fraction), (column + 1, fraction)] if fraction else [(column, 1.0)]


def _even_step(shifts: Sequence[float]) -> int | None:
    """The whole number of columns from each band to the next, if there is one."""
    step = span(shifts) // max(len(shifts) - 1, 1)
    return step if all(shift == band * step for band, shift in enumerate(shifts)) else None


def _sum_in_groups(cube: Tensor, mask: Tensor, step: int) -> Tensor:
    """Each band of a group goes to a frame of its own, so that one operation serves the group."""
    batch, bands, height, width = cube.shape
    frames = cube.new_zeros(batch, GROUP, height, width + step * (bands - 1))
    by_sample, by_frame, *by_pixel = frames.stride()
    groups = zip(cube.split(GROUP, 1), mask.expand_as(cube).split(GROUP, 1), strict=True)
    for index, (images, masks) in enumerate(groups):
        windows = frames.as_strided(images.shape, (by_sample, by_frame + step, *by_pixel), index * GROUP * step)
        windows.addcmul_(images, masks)
    return frames.sum(1)


def _sum_shifted(cube: Tensor, mask: Tensor | None, shifts: Sequence[float]) -> Tensor:
    batch, bands, height, width = cube.shape
    step = _even_step(shifts)
    is_small = batch * height * width <= SMALL_FRAME and not torch.compiler.is_compiling()
    if is_small and step is not None and mask is not None:
        return _sum_in_groups(cube, mask, step)
    frame = cube.new_zeros(batch, height, width + span(shifts))
    # Accumulating band by band reads the cube once, and never stores the masked cube.
    masks = None if mask is None else mask.expand(-1, bands, -1, -1).unbind(1)
    for band, (image, shift) in enumerate(zip(cube.unbind(1), shifts, strict=True)):
        for column, share in _taps(shift):
            window = frame[..., column : column + width]
            if masks is None:
                window.add_(image, alpha=share)
            else:
                window.addcmul_(image, masks[band], value=share)
    return frame


def _windows(frame: Tensor, shifts: Sequence[float]) -> Tensor:
    width = frame.shape[-1] - span(shifts)
    step = _even_step(shifts)
    if step == 0:
        return frame[:, None].expand(-1, len(shifts), -1, -1)
    if step is not None:
        return frame.unfold(-1, width, step).transpose(1, 2)
    images = []
    for shift in shifts:
        ends = [frame[..., column : column + width] for column, _ in _taps(shift)]
        images.append(ends[0] if len(ends) == 1 else torch.lerp(ends[0], ends[1], shift % 1))
    return torch.stack(images, 1)


# Each direction is the other's gradient. Left to autograd, every band's slice would cost a whole frame.
class _Disperse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, cube: Tensor, mask: Tensor | None, shifts: Sequence[float]) -> Tensor:
        ctx.shifts = shifts
        ctx.save_for_backward(cube if ctx.needs_input_grad[1] else None, mask)
        return _sum_shifted(cube, mask, shifts)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        cube, mask = ctx.saved_tensors
        by_mask = None if cube is None else gather(gradient, cube, ctx.shifts).sum_to_size(mask.shape)
        return gather(gradient, mask, ctx.shifts), by_mask, None


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, frame: Tensor, mask: Tensor | None, shifts: Sequence[float]) -> Tensor:
        ctx.shifts = shifts
        ctx.save_for_backward(frame if ctx.needs_input_grad[1] else None, mask)
        windows = _windows(frame, shifts)
        # The mask comes first, so that the product takes its memory order.
        return windows.clone(memory_format=torch.contiguous_format) if mask is None else mask * windows

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        frame, mask = ctx.saved_tensors
        by_mask = None if frame is None else gather(frame, gradient, ctx.shifts).sum_to_size(mask.shape)
        return disperse(gradient, mask, ctx.shifts), by_mask, None


def disperse(cube: Tensor, mask: Tensor | None, shifts: Sequence[float]) -> Tensor:
    """Mask (B, bands, H, W), shift each band right and sum, to (B, H, W + span)."""
    return _Disperse.apply(cube, mask, shifts)


def gather(frame: Tensor, mask: Tensor | None, shifts: Sequence[float]) -> Tensor:
    """The adjoint of `disperse`: each band's window of (B, H, W + span), masked."""
    return _Gather.apply(frame, mask, shifts)
