"""A LIIF head (Chen, Liu and Wang, CVPR 2021) on any fixed-grid model, for MGIR's Table II."""

from itertools import product

import torch
from torch import Tensor, nn

from ..optics.camera import Camera
from .base import ContinuousReconstructor, Output, Reconstructor, as_output
from .grid import Grid, interpolate, interpolate_bands, neighbours
from .layers.basic import repeat_edges

HIDDEN = 128
CHUNK_PIXELS = 2**14


class WithLiifHead(ContinuousReconstructor):
    """Each of the four pixels round a query predicts its spectrum, from its 3x3 patch and the offset.

    The predictions are blended by area, and correct the interpolated cube. Bands are interpolated.
    """

    def __init__(self, backbone: Reconstructor) -> None:
        super().__init__(backbone.wavelengths, backbone.settings)
        bands = len(backbone.wavelengths)
        self.backbone = backbone
        for fact in ("sees_mask", "takes_stacks", "skips_parameters", "bytes_per_voxel", "bytes_per_pixel"):
            setattr(self, fact, getattr(backbone, fact))
        # The MLP's first layer, in two parts, so that the patch's is computed once a pixel.
        self.from_patch = nn.Conv2d(bands, HIDDEN, 3)
        self.from_offset = nn.Parameter(torch.randn(2, HIDDEN) / 10)
        self.mlp = nn.Sequential(nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU())
        self.last = nn.Linear(HIDDEN, bands)

    def sample_with_extras(self, measurement: Tensor, camera: Camera, grid: Grid) -> Tensor | Output:
        self.require_own_bands(camera)
        cube, extras = as_output(self.backbone(measurement, camera))
        codes = self.from_patch(repeat_edges(cube, (1, 1), (1, 1))).permute(0, 2, 3, 1)
        strips = grid.rows.split(max(CHUNK_PIXELS // len(grid.columns), 1))
        correction = torch.cat([self._decode(codes, rows, grid.columns) for rows in strips], 1)
        correction = interpolate_bands(correction.permute(0, 3, 1, 2), camera.wavelengths, grid)
        cube = interpolate(cube, camera.wavelengths, grid) + correction
        return Output(cube, extras) if extras else cube

    def _decode(self, codes: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        sides = []
        for positions, length in zip((rows, columns), codes.shape[1:3], strict=True):
            below, above, share = neighbours(positions, length)
            sides.append([(below, share[:, None]), (above, share[:, None] - 1)])
        predictions = []
        for (row, down), (column, across) in product(*sides):
            offset = down[:, None] * self.from_offset[0] + across * self.from_offset[1]
            area = (1 - down.abs())[:, None] * (1 - across.abs())
            predictions.append(area * self.mlp(codes.index_select(1, row).index_select(2, column) + offset))
        return self.last(sum(predictions))
