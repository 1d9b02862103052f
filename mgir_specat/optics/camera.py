"""The snapshot camera: multiply by a mask, shift each band, sum."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..errors import InputError
from ..io.bands import band_widths, check_within, interpolation_matrix
from . import dispersion


def _full_precision(values: Tensor | np.ndarray) -> Tensor:
    values = torch.as_tensor(values)
    return values if values.dtype == torch.float64 else values.float()


@dataclass(frozen=True, eq=False, repr=False)
class Camera:
    """The linear operator A of a CASSI or filter-array camera.

    `mask` is (1 or B, 1 or bands, H, W): one for the whole batch or one a sample, the same for every band
    or not. `shifts` are each band's displacement in columns, the least being 0, and may be fractional.
    `integrated` are the bands that a measurement really summed, where those are not the camera's own.
    """

    mask: Tensor
    wavelengths: tuple[float, ...]
    shifts: tuple[float, ...]
    integrated: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if self.mask.ndim != 4 or self.mask.shape[1] not in (1, self.bands):
            raise InputError(
                f"A camera of {self.bands} bands needs a mask of shape (batch, 1 or {self.bands}, H, W), "
                f"not {tuple(self.mask.shape)}."
            )
        if len(self.shifts) != self.bands or min(self.shifts) != 0:
            raise InputError(f"A camera of {self.bands} bands needs as many shifts, the least being 0.")

    @classmethod
    def cassi(cls, mask: Tensor | np.ndarray, wavelengths: Sequence[float], step: float = 2) -> "Camera":
        """From an (H, W) aperture. Band k moves k * `step` columns right, or left if that is negative."""
        shifts = [band * step for band in range(len(wavelengths))]
        return cls.with_shifts(torch.as_tensor(mask)[None], wavelengths, shifts)

    @classmethod
    def filter_array(cls, mask: Tensor | np.ndarray, wavelengths: Sequence[float]) -> "Camera":
        """From (bands, H, W) transmissions."""
        return cls.with_shifts(mask, wavelengths, [0] * len(wavelengths))

    @classmethod
    def with_shifts(cls, mask: Tensor | np.ndarray, wavelengths: Sequence[float], shifts: Sequence[float]) -> "Camera":
        """From a (1 or bands, H, W) mask and each band's shift, counted from any origin."""
        # Rounding keeps 3 * 0.1 * 10 from spilling into a fourth column.
        offsets = tuple(round(float(shift - min(shifts)), 6) for shift in shifts)
        mask = torch.as_tensor(mask).float().contiguous()
        return cls(mask[None], tuple(map(float, wavelengths)), offsets)

    @property
    def bands(self) -> int:
        return len(self.wavelengths)

    @property
    def size(self) -> tuple[int, int]:
        """The scene's (H, W)."""
        return self.mask.shape[2], self.mask.shape[3]

    @property
    def span(self) -> int:
        """Columns by which a measurement is wider than the scene."""
        return dispersion.span(self.shifts)

    @property
    def measurement_size(self) -> tuple[int, int]:
        return self.size[0], self.size[1] + self.span

    @property
    def kind(self) -> str:
        return "cassi" if self.span else "filter"

    @property
    def mask_cube(self) -> Tensor:
        """The mask as (1 or B, bands, H, W), not shifted; a view."""
        return self.mask.expand(-1, self.bands, -1, -1)

    @property
    def mask_hash(self) -> str:
        return hashlib.sha256(self.mask.detach().float().cpu().contiguous().numpy().data).hexdigest()[:16]

    @property
    def fingerprint(self) -> str:
        """Of the mask and the shifts together."""
        return hashlib.sha256(f"{self.mask_hash} {self.shifts}".encode()).hexdigest()[:16]

    def shifted_mask(self) -> Tensor:
        """Each band's mask where it lands on the sensor, to the column: (1 or B, bands, H, W + span)."""
        bands = zip(self.mask_cube.unbind(1), map(int, self.shifts), strict=True)
        return torch.stack([functional.pad(mask, (shift, self.span - shift)) for mask, shift in bands], 1)

    def __repr__(self) -> str:
        return f"Camera({self.kind}, {self.size[0]}x{self.size[1]}x{self.bands})"

    def __call__(self, cube: Tensor | np.ndarray) -> Tensor:
        """(B, bands, H, W) to the plain sum, (B, H, W + span)."""
        cube = _full_precision(cube)
        self._check(cube, (self.bands, *self.size), "scenes")
        return dispersion.disperse(cube, self.mask.to(cube), self.shifts)

    def adjoint(self, measurement: Tensor) -> Tensor:
        """Aᵀ: (B, H, W + span) to (B, bands, H, W)."""
        measurement = self.checked(measurement)
        return dispersion.gather(measurement, self.mask.to(measurement), self.shifts)

    def shift_back(self, measurement: Tensor) -> Tensor:
        """Each band's window of the measurement, unmasked: (B, bands, H, W)."""
        return dispersion.gather(self.checked(measurement), None, self.shifts)

    def gram_diagonal(self) -> Tensor:
        """A(Aᵀ1), (1 or B, H, W + span): the diagonal of A·Aᵀ, or its row sums where shifts are fractional."""
        return self(self.mask_cube)

    def checked(self, measurement: Tensor) -> Tensor:
        """The measurement in float32 or better, if this camera could have taken it."""
        measurement = _full_precision(measurement)
        self._check(measurement, self.measurement_size, "measurements")
        return measurement

    def _check(self, values: Tensor, shape: tuple[int, ...], what: str) -> None:
        batch = len(self.mask)
        if values.shape[1:] != shape or (batch != 1 and len(values) != batch):
            wanted = ", ".join(map(str, ("batch" if batch == 1 else batch, *shape)))
            raise InputError(
                f"{self} takes {what} of shape ({wanted}), not {tuple(values.shape)}. "
                "A mask is never resized; `camera.crop` gives the camera of a smaller frame."
            )

    def to(self, device: torch.device | str) -> "Camera":
        return replace(self, mask=self.mask.to(device))

    def crop(self, top: int, left: int, height: int, width: int) -> "Camera":
        """The camera that sees only this part of the scene."""
        if min(top, left) < 0 or top + height > self.size[0] or left + width > self.size[1]:
            raise InputError(f"A {height}x{width} crop at ({top}, {left}) does not fit in {self}.")
        return replace(self, mask=self.mask[..., top : top + height, left : left + width])

    def at_wavelengths(self, wavelengths: Sequence[float]) -> "Camera":
        """The same optics, integrating a scene that is sampled on other bands.

        Shifts and transmissions are interpolated in wavelength. Each band is weighted by its width, in units
        of this camera's own bands there, so the measurement keeps its size and brightness.
        """
        camera, weights = self.resampled(wavelengths)
        return replace(camera, mask=camera.mask * weights[:, None, None])

    def resampled(self, wavelengths: Sequence[float]) -> tuple["Camera", Tensor]:
        """`at_wavelengths` with the bands' weights kept apart, so that a grey mask stays one image."""
        check_within(wavelengths, self.wavelengths, "The camera")
        blend = interpolation_matrix(self.wavelengths, wavelengths)
        weights = band_widths(wavelengths) / (blend @ band_widths(self.wavelengths))
        # The outer bands reach half a band beyond the range; theirs is the light that finer bands leave out.
        weights[[0, -1]] += (self.bands - weights.sum()) / 2
        mask = self.mask
        if mask.shape[1] > 1:
            mask = torch.einsum("nk,bkhw->bnhw", torch.from_numpy(blend).to(mask), mask)
        shifts = np.interp(wavelengths, self.wavelengths, self.shifts).round(6)
        return Camera(mask, tuple(map(float, wavelengths)), tuple(shifts.tolist())), torch.from_numpy(weights).to(mask)
