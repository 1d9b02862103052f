"""What a file's numbers are divided by to lie in 0-1, and whether the result is believable."""

import math
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from .cube import Cube, ScaleSource

SCALE_OPTION = "--data-scale (data.scale in a config)"
CAVE_FULL_SCALE = 65535.0
ICVL_FULL_SCALE = 4095.0
LAYOUT_SCALES = {"img_expand": CAVE_FULL_SCALE, "data_slice": CAVE_FULL_SCALE, "rad": ICVL_FULL_SCALE}
# A scene must have a value above this. 12-bit counts in a 16-bit type stay below 1/16.
LEAST_PEAK: dict[ScaleSource, float] = {"assumed": 1 / 16, "none": 0.02, "layout": 0.02, "option": 1e-3}
# Highlights pass 1, but few pass BRIGHT and none passes GREATEST_PEAK.
BRIGHT, BRIGHT_SHARE, GREATEST_PEAK = 2.0, 0.01, 50.0


def choose_scale(
    option: float | None, stated: float | None, key: str, dtype: np.dtype, values: np.ndarray
) -> tuple[float, ScaleSource]:
    """The option, else the header's or the known layout's scale, else the integer type's maximum, else 1."""
    if option is not None:
        if not 0 < option < math.inf:
            raise InputError(f"{SCALE_OPTION} must be a positive number, not {option}.")
        return float(option), "option"
    if known := stated or LAYOUT_SCALES.get(key):
        return known, "layout"
    if dtype.kind in "iu":
        return float(np.iinfo(dtype).max), "assumed"
    # Two layouts use `img` for floats: the benchmark's truth in 0-1, and cave_1024_28 in 16-bit counts.
    if key == "img" and 255 < np.fmax.reduce(values, axis=None) <= 2 * CAVE_FULL_SCALE:
        return CAVE_FULL_SCALE, "assumed"
    # Harvard's `ref` has no full scale.
    return 1.0, "assumed" if key == "ref" else "none"


@dataclass
class Brightness:
    """The range of a scene's values, gathered block by block."""

    low: float = math.inf
    high: float = -math.inf
    bright: int = 0
    count: int = 0

    def add(self, values: np.ndarray) -> None:
        low, high = float(values.min()), float(values.max())
        self.low, self.high, self.count = min(self.low, low), max(self.high, high), self.count + values.size
        if max(-low, high) > BRIGHT:
            self.bright += sum(int(np.count_nonzero(np.abs(band) > BRIGHT)) for band in values)

    def check(self, scale: float, source: ScaleSource, what: str) -> None:
        if max(-self.low, self.high) > GREATEST_PEAK or self.bright > BRIGHT_SHARE * self.count:
            fault = "far outside 0-1"
        elif self.high <= LEAST_PEAK[source]:
            fault = "all near 0"
        else:
            return
        raise InputError(
            f"{what} has values {fault}: {self.low:.3g} to {self.high:.3g} once divided by {scale:g}. Give "
            f"the number that stands for full brightness with {SCALE_OPTION}, such as 4095 for 12-bit "
            f"counts; the largest here is {self.high * scale:g}."
        )


def check_scale(cube: Cube, what: str) -> None:
    """Refuse a scene whose values are far outside 0-1, or all near 0. `what` names it."""
    brightness = Brightness()
    brightness.add(cube.values)
    brightness.check(cube.scale, cube.scale_source, what)
