"""A hyperspectral cube in memory."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Cube:
    """`values` is (bands, H, W) float32; `wavelengths` ascend, in nm; the file's numbers were divided by `scale`."""

    values: np.ndarray
    wavelengths: tuple[float, ...] | None = None
    scale: float = 1.0
