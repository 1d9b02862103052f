"""Sets of scenes, from files or generated, on whichever bands are asked for."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import numpy as np

from ..errors import InputError
from ..io.bands import check_within, interpolation_matrix, resample
from ..io.cube import Cube, scene_fingerprint
from ..io.reading import check_scale, list_scenes, read_cube, scene_files
from ..io.text import read_numbers
from . import generated

Role = Literal["train", "val", "test"]
ROLES = ("train", "val", "test")
GENERATED = re.compile(r"generated(?::(\d+))?(?::(\d+)(?:x(\d+))?)?")
DEFAULT_COUNTS = {"train": 64, "val": 4, "test": 4}


class Truth(NamedTuple):
    cube: Cube
    # Of the scene itself, so the same on any bands.
    fingerprint: str
    # Whether there are more bands than the source measured in their range.
    interpolated: bool = False


class Scene(Protocol):
    @property
    def name(self) -> str: ...

    def load(self, wavelengths: Sequence[float]) -> Truth: ...


class SourceScene(Scene, Protocol):
    def version(self) -> str:
        """Changes whenever the scene's content may have."""


@dataclass(frozen=True)
class Reading:
    """How to read scene files: the keys of a config's `data` section."""

    key: str | None = None
    scale: float | None = None
    wavelengths: str | Sequence[float] | None = None
    average_bands: bool = True


@dataclass(frozen=True)
class FileScene:
    name: str
    path: Path
    reading: Reading

    def version(self) -> str:
        stats = [(file.name, file.stat()) for file in scene_files(self.path)]
        return repr([(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats])

    def load(self, wavelengths: Sequence[float]) -> Truth:
        reading, what = self.reading, str(self.path)
        assert not isinstance(reading.wavelengths, str)
        cube = read_cube(self.path, key=reading.key, scale=reading.scale, wavelengths=reading.wavelengths)
        check_scale(cube, what)
        identity, own = scene_fingerprint(cube.values), cube.wavelengths
        if own is None:
            return Truth(resample(cube, wavelengths, what), identity)
        if reading.average_bands:
            cube = resample(cube, wavelengths, what)
        else:
            check_within(wavelengths, own, what)
            cube = Cube(np.tensordot(interpolation_matrix(own, wavelengths), cube.values, 1), tuple(wavelengths))
        return Truth(cube, identity, len(wavelengths) > len(own))


@dataclass(frozen=True)
class GeneratedScene:
    name: str
    size: tuple[int, int]
    seed: tuple[int, int]

    def version(self) -> str:
        return str(generated.VERSION)

    def load(self, wavelengths: Sequence[float]) -> Truth:
        identity = hashlib.sha256(f"{self.size} {self.seed} {generated.VERSION}".encode()).hexdigest()
        return Truth(generated.generate_scene(wavelengths, self.size, self.seed), identity)


def find_scenes(source: str, role: Role, reading: Reading, generated_size: tuple[int, int]) -> list[SourceScene]:
    """The scenes of a folder, of one file, or of `generated[:COUNT[:SIZE]]`. Each role has its own seeds."""
    match = GENERATED.fullmatch(source)
    if match is None:
        if reading.wavelengths is not None:
            numbers = read_numbers(reading.wavelengths)
            reading = Reading(reading.key, reading.scale, numbers, reading.average_bands)
        return [FileScene(name, path.resolve(), reading) for name, path in list_scenes(source).items()]
    count = int(match[1] or DEFAULT_COUNTS[role])
    size = (int(match[2]), int(match[3] or match[2])) if match[2] else generated_size
    if not count or not all(8 <= side <= 4096 for side in size):
        raise InputError(f"{source}: give at least one scene, of 8 to 4096 pixels a side.")
    return [GeneratedScene(f"generated_{index:02}", size, (ROLES.index(role), index)) for index in range(count)]


def find_for_scoring(
    source: str, reading: Reading, camera_size: tuple[int, int], scale: float, role: Role = "val"
) -> list[SourceScene]:
    """Generated scenes are then made large enough to fill the camera after shrinking by `scale`."""
    return find_scenes(source, role, reading, (round(camera_size[0] * scale), round(camera_size[1] * scale)))
