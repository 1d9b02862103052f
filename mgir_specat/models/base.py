"""What every model has in common."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..errors import InputError
from ..io.bands import describe_bands, same_bands
from ..optics.camera import Camera
from .card import ModelCard
from .grid import Grid, interpolate


class Reconstructor(nn.Module):
    """`model(measurement, camera)` maps (B, H, W + span) to (B, bands, H, W), at any size.

    `wavelengths` are the bands that it was built for, and `settings` is its dataclass from `models.settings`.
    """

    # Whether one set of weights serves any mask.
    any_mask: ClassVar[bool] = False
    # Whether a forward pass may leave some parameters unused.
    skips_parameters: ClassVar[bool] = False
    sees_mask = True
    # Working memory of a forward pass, for each voxel of the camera's cube. It decides when frames are tiled.
    bytes_per_voxel = 64
    # The least for each pixel, however few the bands.
    bytes_per_pixel = 0

    def __init__(self, wavelengths: Sequence[float], settings: Any) -> None:
        super().__init__()
        self.wavelengths = tuple(map(float, wavelengths))
        self.settings = settings
        # How the weights were trained, if they came from a file.
        self.card: ModelCard | None = None

    def sample(self, measurement: Tensor, camera: Camera, grid: Grid) -> Tensor:
        """The cube on any grid. A model that is not continuous gets there by linear interpolation."""
        return interpolate(self(measurement, camera), camera.wavelengths, grid)

    def require_own_bands(self, camera: Camera) -> None:
        """For networks whose channels are bands."""
        if camera.wavelengths != self.wavelengths and not same_bands(camera.wavelengths, self.wavelengths):
            raise InputError(
                f"This model works on {describe_bands(self.wavelengths)}, and the camera has "
                f"{describe_bands(camera.wavelengths)}. Use the camera that it was trained for, or retrain it."
            )


class ContinuousReconstructor(Reconstructor):
    """A model that implements `sample`, and so gives its cube at any `wavelengths` and any `size`."""

    def forward(
        self,
        measurement: Tensor,
        camera: Camera,
        wavelengths: Sequence[float] | None = None,
        size: tuple[int, int] | None = None,
    ) -> Tensor:
        return self.sample(measurement, camera, Grid.over(camera, wavelengths, size))


def spread_input(measurement: Tensor, camera: Camera) -> Tensor:
    """The field's network input: the measurement times 2/bands, shifted back to (B, bands, H, W)."""
    return camera.shift_back(camera.checked(measurement) * (2 / camera.bands))


def pad_to_multiple(images: Tensor, multiple: int) -> Tensor:
    """Grow (B, C, H, W) at the bottom and right to multiples of `multiple`, by mirroring where that fits."""
    height, width = images.shape[-2:]
    rows, columns = -height % multiple, -width % multiple
    if not rows and not columns:
        return images
    mode = "reflect" if rows < height and columns < width else "replicate"
    return functional.pad(images, (0, columns, 0, rows), mode=mode)


def cropped(images: Tensor, height: int, width: int) -> Tensor:
    """The top left of channels-last images.

    Cut from flattened rows, their gradient is channels-last too. Any other is reordered again in every layer.
    """
    rows = images.movedim(1, -1).flatten(2)[:, :height, : width * images.shape[1]]
    return rows.unflatten(2, (width, -1)).movedim(-1, 1)


def _autocast_device(like: Tensor) -> str:
    return "cuda" if like.is_cuda else "cpu"


def working_dtype(like: Tensor) -> torch.dtype:
    """What a convolution of `like` would give."""
    device = _autocast_device(like)
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else like.dtype


def full_precision(like: Tensor) -> torch.autocast:
    """A context in which autocast is off, for physics, Gram matrices and phases."""
    return torch.autocast(_autocast_device(like), enabled=False)
