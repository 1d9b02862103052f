"""A hyperspectral cube in memory."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

# Who said what the file's numbers mean. "assumed" is an integer type's maximum, or a set with no fixed scale.
ScaleSource = Literal["option", "layout", "assumed", "none"]


@dataclass(frozen=True, eq=False)
class Cube:
    """`values` is (bands, H, W) float32, the file's numbers over `scale`; `wavelengths` ascend, in nm."""

    values: np.ndarray
    wavelengths: tuple[float, ...] | None = None
    scale: float = 1.0
    scale_source: ScaleSource = "none"
