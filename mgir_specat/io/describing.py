"""What a file holds, and how it will be read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..errors import InputError, notes
from .contents import Contents
from .decoding import stored_cubes
from .formats import format_of, opened
from .reading import read_mask, read_measurement
from .scaling import Brightness
from .selection import CUBE, MASK, MEASUREMENT, PREDICTION, TRUTH, Wanted, candidates, choose, leaf

Kind = Literal["cube", "mask", "measurement", "pred", "truth"]
KINDS: dict[Kind, Wanted] = {
    "cube": CUBE,
    "mask": MASK,
    "measurement": MEASUREMENT,
    "pred": PREDICTION,
    "truth": TRUTH,
}


@dataclass(frozen=True)
class Reading:
    """`shape` is (H, W, bands); `min` and `max` are after division by `scale`."""

    shape: tuple[int, ...]
    wavelengths: tuple[float, ...] | None
    min: float
    max: float
    scale: float = 1.0
    details: dict[str, Any] = field(default_factory=dict)


def _guess_kind(contents: Contents, key: str | None) -> Kind:
    """By the field's names for arrays, else by rank."""
    if key in contents.arrays:
        contents = Contents({key: contents.arrays[key]})
    found = {kind: candidates(contents, wanted) for kind, wanted in KINDS.items()}
    named = [kind for kind, keys in found.items() if any(leaf(key) in KINDS[kind].keys for key in keys)]
    if "mask" in named and found["cube"] and "cube" not in named:
        return "cube"
    by_rank: list[Kind] = ["cube", "pred", "measurement"]
    return next(iter(named + [kind for kind in by_rank if found[kind]]), "cube")


def _read_cubes(
    contents: Contents, key: str, path: Path, kind: Kind, scale: float | None, bands: Sequence[float] | None
) -> Reading:
    cubes = stored_cubes(contents, key, path, scale, bands, prediction=kind == "pred")
    brightness = Brightness()
    for cube in cubes:
        for block in cube.blocks():
            brightness.add(block.values)
    try:
        brightness.check(block.scale, block.scale_source, str(path))
    except InputError as refusal:
        if kind != "pred":
            notes.warning(f"Training and scoring would stop here. {refusal}")
    shape = (*cubes[0].values.shape[:2], len(block.values))
    details = {"scale_source": block.scale_source, "cubes": len(cubes)}
    return Reading(shape, block.wavelengths, brightness.low, brightness.high, block.scale, details)


def _read_flat(path: Path, key: str, kind: Kind) -> Reading:
    if kind == "mask":
        mask = read_mask(path, key=key)
        values, wavelengths, scale = mask.values, mask.wavelengths, mask.scale
        details: dict[str, Any] = {"camera": "cassi" if len(values) == 1 else "filter", "step": mask.step}
    else:
        measurement = read_measurement(path, key=key)
        values, wavelengths, scale = measurement.values[None], None, 1.0
        details = {"simulated": measurement.simulated, "mask_hash": measurement.mask_hash}
    shape = (*values.shape[1:], len(values))
    return Reading(shape, wavelengths, float(values.min()), float(values.max()), scale, details)


def describe(
    path: str | Path,
    *,
    kind: Kind | None = None,
    key: str | None = None,
    scale: float | None = None,
    wavelengths: Sequence[float] | None = None,
) -> dict[str, Any]:
    """The facts that `mgir-specat info` prints, ready for JSON."""
    path = Path(path)
    with opened(path) as contents:
        kind = kind or _guess_kind(contents, key)
        key = choose(contents, KINDS[kind], key, path)
        if kind in ("mask", "measurement"):
            reading = _read_flat(path, key, kind)
        else:
            reading = _read_cubes(contents, key, path, kind, scale, wavelengths)
    facts = vars(reading).copy()
    details = facts.pop("details")
    return {
        "file": str(path),
        "format": format_of(path),
        "arrays": {name: array.shape for name, array in contents.arrays.items()},
        "kind": kind,
        "key": key,
        "dtype": contents.arrays[key].dtype.name,
        **facts,
        **details,
    }
