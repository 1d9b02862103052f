"""What every model has in common."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn
from torch.nn import functional

from ..errors import InputError
from ..io.bands import describe_bands, same_bands
from ..optics.camera import Camera
from .card import ModelCard
from .checkpoints import Recognised, State
from .grid import Grid, interpolate
from .layers.basic import repeat_edges


class Output(NamedTuple):
    """A cube, and what else a network gives its losses. Built-in networks return one only in training mode."""

    cube: Tensor
    extras: dict[str, Any]


def as_output(result: Tensor | Sequence[Any]) -> Output:
    """A model's result. A plain tuple is the cube and then extras, which are named "1", "2" and so on."""
    if isinstance(result, Tensor):
        return Output(result, {})
    if isinstance(result, Output):
        return result
    return Output(result[0], {str(place): extra for place, extra in enumerate(result[1:], 1)})


class Reconstructor(nn.Module):
    """`model(measurement, camera)` maps (B, H, W + span) to (B, bands, H, W), at any size.

    `wavelengths` are the bands that it was built for, and `settings` is an instance of its `Settings`.
    A family declares here all that the framework must know of it.
    """

    # Its name in tables.
    title: ClassVar[str]
    # The frozen dataclass of its keys under `model.args`.
    Settings: ClassVar[type]
    # Whether it takes a `CameraStack`: several shots, or a side image.
    takes_stacks = False
    # Whether one set of weights serves any mask.
    any_mask = False
    # Whether a forward pass may leave some parameters unused.
    skips_parameters = False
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

    @classmethod
    def variant_title(cls, settings: Any) -> str:
        return cls.title

    @classmethod
    def recognise(cls, state: State) -> Recognised | None:
        """The variant, if this is a checkpoint that the authors' code wrote for this family."""
        return None

    def from_authors(self, state: State) -> State:
        """Such a checkpoint under this model's keys and shapes. It is then loaded strictly."""
        return state

    def for_camera(self, camera: Camera) -> "Reconstructor":
        """Itself, unless it holds one model for each kind of camera."""
        return self

    def sample(self, measurement: Tensor, camera: Camera, grid: Grid) -> Tensor:
        """The cube on any grid. A model that is not continuous gets there by linear interpolation."""
        return self.predict(measurement, camera, grid).cube

    def predict(self, measurement: Tensor, camera: Camera, grid: Grid) -> Output:
        """`sample`, with the extras that losses see."""
        cube, extras = as_output(self(measurement, camera))
        return Output(interpolate(cube, camera.wavelengths, grid), extras)

    def require_own_bands(self, camera: Camera) -> None:
        """For networks whose channels are bands."""
        if len(camera.measurement_size) > 2 and not self.takes_stacks:
            raise InputError(
                "This network takes one frame, and the camera gives several shots or a side image. "
                "Use the unfolding model or a solver."
            )
        if camera.is_transposed:
            raise InputError(
                "This network works along rows, and the camera disperses along columns. Use `ms.reconstruct`."
            )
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
        *,
        grid: Grid | None = None,
    ) -> Tensor | Output:
        return self.sample_with_extras(measurement, camera, grid or Grid.over(camera, wavelengths, size))

    def sample_with_extras(self, measurement: Tensor, camera: Camera, grid: Grid) -> Tensor | Output:
        """Implement this in place of `sample` to give losses an `Output`."""
        return self.sample(measurement, camera, grid)

    def predict(self, measurement: Tensor, camera: Camera, grid: Grid) -> Output:
        # Through `__call__`, so that hooks on the model fire.
        return as_output(self(measurement, camera, grid=grid))


def spread_input(measurement: Tensor, camera: Camera) -> Tensor:
    """The field's network input: the measurement times 2/bands, shifted back to (B, bands, H, W)."""
    return camera.shift_back(camera.checked(measurement) * (2 / camera.bands))


def pad_to_multiple(images: Tensor, multiple: int) -> Tensor:
    """Grow (B, C, H, W) at the bottom and right to multiples of `multiple`, by mirroring where that fits."""
    height, width = images.shape[-2:]
    rows, columns = -height % multiple, -width % multiple
    if not rows and not columns:
        return images
    if rows < height and columns < width:
        return functional.pad(images, (0, columns, 0, rows), mode="reflect")
    return repeat_edges(images, (0, rows), (0, columns))


def cropped(images: Tensor, height: int, width: int) -> Tensor:
    """The top left of channels-last images.

    Cut from flattened rows, their gradient is channels-last too. Any other is reordered again in every layer.
    """
    rows = images.movedim(1, -1).flatten(2)[:, :height, : width * images.shape[1]]
    return rows.unflatten(2, (width, -1)).movedim(-1, 1)
