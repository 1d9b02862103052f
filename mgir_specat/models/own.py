"""A user's own network, named by import path."""

import inspect
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor, nn

from ..errors import InputError
from ..optics.camera import Camera
from .base import Reconstructor, spread_input
from .grid import Grid
from .registry import ModelConfig


class OwnNetwork(Reconstructor):
    """The class gets `model.args`, and also `bands` or `wavelengths` if it has arguments of those names.

    If it sets `continuous = True`, its `forward` is also given `wavelengths=` and `size=`.
    """

    skips_parameters = True

    def __init__(self, wavelengths: Sequence[float], config: ModelConfig) -> None:
        super().__init__(wavelengths, config)
        # A console script, unlike `python`, does not look in the current folder.
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            make = pkgutil.resolve_name(config.name)
            signature = inspect.signature(make)
            offered = {"bands": len(wavelengths), "wavelengths": self.wavelengths}
            arguments = {key: value for key, value in offered.items() if key in signature.parameters}
            arguments |= config.args
            signature.bind(**arguments)
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            raise InputError(
                f"Cannot build {config.name}: {error}. Name a class as module.Class, with the module in the "
                "current folder or on PYTHONPATH, and give its arguments under model.args."
            ) from error
        self.network = make(**arguments)
        if not isinstance(self.network, nn.Module):
            raise InputError(f"{config.name} is not a torch.nn.Module.")

    def forward(self, measurement: Tensor, camera: Camera) -> Tensor:
        self.require_own_bands(camera)
        inputs = self.settings.inputs
        if inputs == "camera":
            output = self.network(measurement, camera)
        elif inputs == "cube":
            output = self.network(spread_input(measurement, camera))
        else:
            mask = camera.mask_cube if inputs == "cube+mask" else camera.shifted_mask()
            mask = mask.expand(len(measurement), -1, -1, -1).contiguous()
            output = self.network(spread_input(measurement, camera), mask)
        expected = (len(measurement), camera.bands, *camera.size)
        if not isinstance(output, Tensor) or output.shape != expected:
            found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise InputError(f"{self.settings.name} must return (B, bands, H, W) = {expected}, not {found}.")
        return output

    def sample(self, measurement: Tensor, camera: Camera, grid: Grid) -> Tensor:
        if getattr(self.network, "continuous", False) and grid.regular:
            return self.network(measurement, camera, wavelengths=grid.wavelengths, size=grid.size)
        return super().sample(measurement, camera, grid)
