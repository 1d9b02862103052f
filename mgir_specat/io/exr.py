"""OpenEXR with a channel for each wavelength, such as KAIST's `w420nm`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import OpenEXR

from ..errors import InputError
from .contents import Array, Contents
from .wavelengths import wavelength_in_label


@contextmanager
def open_file(path: Path) -> Iterator[Contents]:
    header = OpenEXR.File(str(path), header_only=True).header()
    names = [channel.name for channel in header["channels"]]
    # Layers S1 to S3 of a spectral EXR are polarisation, not intensity.
    intensities = [name for name in names if not name.startswith(("S1.", "S2.", "S3."))]
    bands = sorted((nm, name) for name in intensities if (nm := wavelength_in_label(name)))
    if not bands:
        raise InputError(
            f"{path} has the channels {', '.join(names)}, and none for a wavelength. Name them as in w420nm."
        )
    (left, top), (right, bottom) = header["dataWindow"]
    shape = len(bands), int(bottom - top + 1), int(right - left + 1)

    def load() -> np.ndarray:
        file = OpenEXR.File(str(path), separate_channels=True)
        # The library drops a part that it cannot decode, and does not raise.
        if not file.parts:
            raise ValueError("its pixels are incomplete")
        channels = file.channels()
        return np.stack([channels.pop(name).pixels for _, name in bands])

    array = Array(shape, np.dtype(np.float32), load, band_axis=0, axes_known=True)
    yield Contents({"image": array}, [nm for nm, _ in bands])
