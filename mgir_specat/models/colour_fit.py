"""A filter array's colours, by local weighted least squares.

Given a guess of the colours, each pixel's measurement implies its brightness. Where the guess is wrong, that
brightness carries the mosaic's pattern. Fitting the pattern in small windows says how wrong, even for spectral
directions that the filters barely tell apart. Edges and texture look like pattern too, so they get little weight.
"""

import torch
from torch import Tensor
from torch.nn import functional

from .base import pad_to_multiple

# Pixels a side that share one solution, before neighbouring cells are blended.
CELL = 4
STENCILS = 5
# How firmly a fit is held at no change, and the relative roughness below which pixels count as smooth.
RIDGE, SMOOTH = 2.0, 0.004
# Brightness that is added everywhere, as a share of the scene's mean, so that black pixels divide safely.
DIM = 0.05


def _blur(images: Tensor) -> Tensor:
    """Filter both axes with (1, 2, 1) / 4."""
    images = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    images = (images[..., :-2] + images[..., 2:]).add_(images[..., 1:-1], alpha=2)
    return (images[..., :-2, :] + images[..., 2:, :]).add_(images[..., 1:-1, :], alpha=2).div_(16)


def _stencils(like: Tensor) -> Tensor:
    """(STENCILS, 1, 3, 3) second differences: along both axes at once, then along each axis and each diagonal.

    An edge or a thin line is smooth along itself, so one of them still sees only the mosaic there.
    """
    middle = torch.eye(3, dtype=like.dtype, device=like.device)[1]
    bend = 0.75 * middle - 0.25
    lines = (bend.outer(middle), middle.outer(bend), bend.diag(), bend.diag().flip(0))
    return torch.stack([bend.outer(bend), *(line / 2 for line in lines)])[:, None]


def _roughness(images: Tensor, stencils: Tensor) -> Tensor:
    """(B, C, H, W) to (B, C * STENCILS, H, W), zero at the border."""
    batch, channels, height, width = images.shape
    if min(height, width) < 3:
        return images.new_zeros(batch, channels * STENCILS, height, width)
    inner = functional.conv2d(images.reshape(-1, 1, height, width), stencils)
    return functional.pad(inner, (1, 1, 1, 1)).reshape(batch, -1, height, width)


def _cells(images: Tensor) -> Tensor:
    """(B, C * STENCILS, H, W) to (B, H / CELL, W / CELL, C, STENCILS * CELL²)."""
    images = pad_to_multiple(images, CELL).unflatten(3, (-1, CELL)).unflatten(2, (-1, CELL))
    return images.permute(0, 2, 4, 1, 3, 5).flatten(3).unflatten(3, (-1, STENCILS * CELL**2))


class ColourFit:
    """`coded_mask` is what each pixel passes of each basis function, the first of which is brightness.

    `stencil_weights` say how much each measure of roughness counts.
    """

    def __init__(self, measurement: Tensor, coded_mask: Tensor, variance: Tensor, stencil_weights: Tensor) -> None:
        self.measurement, self.coded_mask = measurement[:, None], coded_mask
        passed = coded_mask[:, :1]
        # Not 1 / passed: a dead pixel says nothing.
        self.inverse = passed / (passed**2 + 1e-4 * passed.square().mean((2, 3), keepdim=True) + 1e-20)
        self.spread = variance[1:, None, None].sqrt()
        self.ratios = coded_mask[:, 1:] * self.inverse
        self.stencils, self.stencil_weights = _stencils(measurement), stencil_weights[:, None, None]
        self.patterns = _cells(_roughness(self.ratios * self.spread, self.stencils))

    def brightness_change(self, state: Tensor) -> Tensor:
        return (self.measurement - (state * self.coded_mask).sum(1, keepdim=True)) * self.inverse

    def __call__(self, state: Tensor, trust: Tensor | None = None) -> Tensor:
        """The change to (B, rank, H, W) coefficients. `trust` is the logarithm of a further weight a pixel."""
        mismatch = self.brightness_change(state)
        brightness = state[:, :1] + mismatch
        level = _blur(brightness.detach()).abs() + DIM
        rough = _roughness(brightness, self.stencils) / level
        weight = self.stencil_weights / (_blur(rough.detach() ** 2) + SMOOTH**2)
        if trust is not None:
            weight = weight * trust.exp()
        weighted = self.patterns * _cells(weight)
        normal = torch.cat([weighted @ self.patterns.mT, weighted @ _cells(rough).mT], 4)
        normal = _blur(normal.flatten(3).movedim(3, 1)).movedim(1, 3).reshape(normal.shape)
        ridge = RIDGE * torch.eye(normal.shape[3], dtype=state.dtype, device=state.device)
        solution = torch.linalg.solve_ex(normal[..., :-1] + ridge, normal[..., -1:]).result[..., 0]
        colour = functional.interpolate(solution.movedim(3, 1).contiguous(), scale_factor=CELL, mode="bilinear")
        colour = colour[..., : state.shape[2], : state.shape[3]] * (self.spread * level)
        return torch.cat([mismatch - (self.ratios * colour).sum(1, keepdim=True), colour], 1)
