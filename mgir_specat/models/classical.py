"""Solvers that need no training. Each works on any camera, and its result follows the exposure."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ..optics.camera import Camera
from .base import ContinuousReconstructor, Reconstructor, full_precision
from .gaussian import SubspaceCamera, basis_at, exposure, mix, smooth_spectra
from .grid import Grid, band_indices, interpolate_pixels
from .settings import GapTvSettings, LinearSettings


class TotalVariation:
    """Denoises each band, by projected gradient steps on the dual (Chambolle, 2005).

    The dual carries over between calls, whose inputs differ little, so one or two steps a call are enough.
    """

    def __init__(self, like: Tensor) -> None:
        self.down, self.across = torch.zeros_like(like[..., 1:, :]), torch.zeros_like(like[..., 1:])

    def __call__(self, images: Tensor, weight: float, steps: int = 1) -> Tensor:
        for _ in range(steps):
            smooth = self._primal(images, weight)
            rate = 0.2 / weight
            self.down.add_(smooth[..., 1:, :], alpha=rate).sub_(smooth[..., :-1, :], alpha=rate).clamp_(-1, 1)
            self.across.add_(smooth[..., 1:], alpha=rate).sub_(smooth[..., :-1], alpha=rate).clamp_(-1, 1)
        return self._primal(images, weight)

    def _primal(self, images: Tensor, weight: float) -> Tensor:
        smooth = images.clone()
        smooth[..., :-1, :].add_(self.down, alpha=weight)
        smooth[..., 1:, :].sub_(self.down, alpha=weight)
        smooth[..., :-1].add_(self.across, alpha=weight)
        smooth[..., 1:].sub_(self.across, alpha=weight)
        return smooth


class TotalVariationSolver(Reconstructor):
    any_mask = True
    bytes_per_voxel = 40
    settings: GapTvSettings

    @torch.no_grad()
    def forward(self, measurement: Tensor, camera: Camera) -> Tensor:
        measurement = camera.checked(measurement)
        level = exposure(measurement, camera)
        measurement = measurement / level
        gram = camera.gram_diagonal()
        # Where hardly any light passes, a residual is noise.
        gram = gram + 1e-3 * gram.mean((1, 2), keepdim=True) + 1e-12
        return self.solve(measurement, camera, gram) * level[..., None]

    def weights(self) -> Iterator[float]:
        first, last, count = self.settings.weight, self.settings.final_weight, self.settings.iterations
        return (first * (last / first) ** (step / max(count - 1, 1)) for step in range(count))

    def solve(self, measurement: Tensor, camera: Camera, gram: Tensor) -> Tensor:
        raise NotImplementedError


class GapTv(TotalVariationSolver):
    """Accelerated generalised alternating projection (Yuan, 2016)."""

    def solve(self, measurement: Tensor, camera: Camera, gram: Tensor) -> Tensor:
        cube = camera.adjoint(measurement / gram)
        denoise, carried = TotalVariation(cube), torch.zeros_like(measurement)
        for weight in self.weights():
            residual = measurement - camera(cube)
            carried += residual
            cube = denoise(camera.adjoint((carried + residual) / gram).add_(cube), weight)
        return cube


class Twist(TotalVariationSolver):
    """Two-step iterative shrinkage (Bioucas-Dias and Figueiredo, 2007), with A's rows scaled to unit length."""

    # The method's bound on the least eigenvalue of AᵀA, which sets its two step sizes.
    LEAST_EIGENVALUE = 1e-2

    def solve(self, measurement: Tensor, camera: Camera, gram: Tensor) -> Tensor:
        ratio = (1 - self.LEAST_EIGENVALUE**0.5) / (1 + self.LEAST_EIGENVALUE**0.5)
        alpha = 1 + ratio**2
        beta = 2 * alpha / (1 + self.LEAST_EIGENVALUE)
        cube = previous = camera.adjoint(measurement / gram)
        denoise = TotalVariation(cube)
        for weight in self.weights():
            shrunk = denoise(camera.adjoint((measurement - camera(cube)) / gram).add_(cube), weight, steps=2)
            stepped = torch.lerp(previous, cube, alpha).add_(shrunk.sub_(cube), alpha=beta / 2)
            previous, cube = cube, stepped
        return cube


class Linear(ContinuousReconstructor):
    """The best linear estimate for smooth spectra in a smooth image; see `gaussian`."""

    any_mask = True
    bytes_per_voxel = 24
    table: Tensor
    variance: Tensor

    def __init__(self, wavelengths: Sequence[float], settings: LinearSettings) -> None:
        super().__init__(wavelengths, settings)
        for name, values in zip(("table", "variance"), smooth_spectra(settings.rank), strict=True):
            self.register_buffer(name, values, persistent=False)

    def sample(self, measurement: Tensor, camera: Camera, grid: Grid) -> Tensor:
        band_indices(camera.wavelengths, grid.wavelengths)
        measurement = camera.checked(measurement)
        table, variance = self.table.to(measurement), self.variance.to(measurement)
        with full_precision(measurement):
            level = exposure(measurement, camera)
            subspace = SubspaceCamera(camera, basis_at(table, camera, camera.wavelengths))
            images, _ = subspace.first_estimate(measurement / level, variance, self.settings.iterations)
            return mix(basis_at(table, camera, grid.wavelengths), interpolate_pixels(images * level[..., None], grid))
