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
# How firmly a fit is held at no change, and the relative roughness below which pixels count as smooth.
RIDGE, SMOOTH = 2.0, 0.004
# Brightness that is added everywhere, as a share of the scene's mean, so that black pixels divide safely.
DIM = 0.05


def _three_taps(images: Tensor, side: float) -> Tensor:
    """Filter both axes with (side, 1, side), over 1 + 2|side|. The result is two pixels smaller."""
    images = torch.add(images[..., 1:-1], images[..., :-2] + images[..., 2:], alpha=side)
    images = torch.add(images[..., 1:-1, :], images[..., :-2, :] + images[..., 2:, :], alpha=side)
    return images / (1 + 2 * abs(side)) ** 2


def _blur(images: Tensor) -> Tensor:
    return _three_taps(functional.pad(images, (1, 1, 1, 1), mode="replicate"), 0.5)


def _roughness(images: Tensor) -> Tensor:
    """Zero on level or upright edges, and at the border."""
    if min(images.shape[2:]) < 3:
        return torch.zeros_like(images)
    return functional.pad(_three_taps(images, -0.5), (1, 1, 1, 1))


def _cells(images: Tensor) -> Tensor:
    """(B, C, H, W) to (B, H / CELL, W / CELL, C, CELL²)."""
    images = pad_to_multiple(images, CELL)
    return images.unflatten(3, (-1, CELL)).unflatten(2, (-1, CELL)).permute(0, 2, 4, 1, 3, 5).flatten(4)


class ColourFit:
    """`coded_mask` is what each pixel passes of each basis function, the first of which is brightness."""

    def __init__(self, measurement: Tensor, coded_mask: Tensor, variance: Tensor) -> None:
        self.measurement, self.coded_mask = measurement[:, None], coded_mask
        passed = coded_mask[:, :1]
        # Not 1 / passed: a dead pixel says nothing.
        self.inverse = passed / (passed**2 + 1e-4 * passed.square().mean((2, 3), keepdim=True) + 1e-20)
        self.spread = variance[1:, None, None].sqrt()
        self.ratios = coded_mask[:, 1:] * self.inverse
        self.patterns = _cells(_roughness(self.ratios) * self.spread)

    def brightness_change(self, state: Tensor) -> Tensor:
        return (self.measurement - (state * self.coded_mask).sum(1, keepdim=True)) * self.inverse

    def __call__(self, state: Tensor, trust: Tensor | None = None) -> Tensor:
        """The change to (B, rank, H, W) coefficients. `trust` is the logarithm of a further weight a pixel."""
        mismatch = self.brightness_change(state)
        brightness = state[:, :1] + mismatch
        level = _blur(brightness.detach()).abs() + DIM
        rough = _roughness(brightness) / level
        weight = 1 / (_blur(rough.detach() ** 2) + SMOOTH**2)
        if trust is not None:
            weight = weight * trust.exp()
        weighted = self.patterns * _cells(weight)
        terms = torch.cat([self.patterns.expand(len(state), -1, -1, -1, -1), _cells(rough)], 3)
        normal = weighted @ terms.mT
        normal = _blur(normal.flatten(3).movedim(3, 1)).movedim(1, 3).reshape(normal.shape)
        ridge = RIDGE * torch.eye(normal.shape[3], dtype=state.dtype, device=state.device)
        solution = torch.linalg.solve_ex(normal[..., :-1] + ridge, normal[..., -1:]).result[..., 0]
        colour = functional.interpolate(solution.movedim(3, 1).contiguous(), scale_factor=CELL, mode="bilinear")
        colour = colour[..., : state.shape[2], : state.shape[3]] * (self.spread * level)
        return torch.cat([mismatch - (self.ratios * colour).sum(1, keepdim=True), colour], 1)
