"""Detail within a pixel, by predicted filters (as in CARAFE; Wang and others, ICCV 2019). It is no part of the paper.

Sharpening an edge is a product of the image and the query's offset, which the decoder's MLP is slow to learn, and
would have to learn for each band apart. Here the product is built in, and all bands share the filters.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..grid import Grid, interpolate_pixels
from ..layers.basic import repeat_edges
from .inputs import Shown

# Cosines along the bands that sum up a volume as images, a filter's side, and residual blocks.
SUMMARIES, TAPS, BLOCKS = 3, 5, 4


class SubpixelFilters(nn.Module):
    """A 2-D network of `width` channels gives each of a pixel's `side`² sub-pixels a filter of the pixels round it."""

    def __init__(self, inputs: int, code_width: int, width: int, side: int) -> None:
        super().__init__()
        self.side = side
        self.correction = nn.Linear(code_width, 1)
        self.stem = nn.Conv2d(SUMMARIES * (inputs + code_width), width, 3, padding=1)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.GELU(), nn.Conv2d(width, width, 3, padding=1))
            for _ in range(BLOCKS)
        )
        self.kernels = nn.Conv2d(width, (TAPS * side) ** 2, 1)
        for parameter in (*self.correction.parameters(), *self.kernels.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, shown: Shown, codes: Tensor, grid: Grid) -> Tensor:
        """The detail to add, (B, the camera's bands, the grid's rows and columns), from the finest level's codes."""
        features = self.stem(torch.cat([_summary(shown.volume), _summary(codes)], 3).movedim(3, 1))
        for block in self.blocks:
            features = features + block(features)
        filters = self.kernels(features).movedim(1, 3).unflatten(3, (TAPS**2, -1)) / TAPS
        cube = shown.as_cube(self.correction(codes.movedim(1, -1)).squeeze(-1))
        margins = TAPS // 2, TAPS // 2
        padded = repeat_edges(cube, margins, margins)
        differences = padded.unfold(2, TAPS, 1).unfold(3, TAPS, 1) - cube[..., None, None]
        detail = differences.movedim(1, 3).flatten(4) @ filters
        fine = functional.pixel_shuffle(detail.flatten(3).movedim(3, 1), self.side)
        rows, columns = ((positions + 0.5) * self.side - 0.5 for positions in (grid.rows, grid.columns))
        return interpolate_pixels(fine, Grid(grid.wavelengths, rows, columns))


def _summary(volume: Tensor) -> Tensor:
    """(B, C, bands, H, W) to (B, H, W, SUMMARIES * C)."""
    bands = volume.shape[2]
    centres = (torch.arange(bands, device=volume.device) + 0.5) * (math.pi / bands)
    cosines = (torch.arange(SUMMARIES, device=volume.device)[:, None] * centres).cos() / bands
    return torch.einsum("sd,bcdhw->bhwsc", cosines.to(volume.dtype), volume).flatten(3)
