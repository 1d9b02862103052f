"""TIFF, with bands as pages or as samples."""

import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from .contents import STAMP, Array, Contents, Output, check_length, grey_of
from .wavelengths import names_wavelengths, wavelengths_in_labels

GDAL_WAVELENGTH = re.compile(r'<Item name="wavelength" sample="(\d+)"[^>]*>([\d.]+)', re.IGNORECASE)


def _check_complete(path: Path, file: tifffile.TiffFile) -> None:
    """tifffile stops at a page that lies beyond the end of the file, and gives the pages before it."""
    handle = file.filehandle
    handle.seek(file.pages.next_page_offset or 0)
    (next_page,) = struct.unpack(file.tiff.offsetformat, handle.read(file.tiff.offsetsize))
    if next_page:
        check_length(path, next_page + 1)
        raise ValueError("its chain of pages is broken")


def _array(series: list[Any]) -> Array:
    first = series[0]
    if len(series) > 1:
        shape = (len(series), *first.shape)
        return Array(shape, first.dtype, lambda: np.stack([page.asarray() for page in series]), 0, True)
    # "Q" is an axis that nobody named: `tifffile.imwrite` stores an (H, W, bands) array as H pages.
    band_axis = 2 if first.axes.endswith("S") else 0
    return Array(first.shape, first.dtype, first.asarray, band_axis, "Q" not in first.axes)


def _wavelengths(file: tifffile.TiffFile, described: dict[str, Any]) -> list[float] | None:
    for name in filter(names_wavelengths, described):
        if isinstance(described[name], list):
            return described[name]
    by_sample = {int(sample): float(nm) for sample, nm in GDAL_WAVELENGTH.findall(str(file.gdal_metadata))}
    labels = (file.imagej_metadata or {}).get("Labels", [])
    return [by_sample[sample] for sample in sorted(by_sample)] or wavelengths_in_labels(labels)


@contextmanager
def open_file(path: Path) -> Iterator[Contents]:
    with tifffile.TiffFile(path) as file:
        _check_complete(path, file)
        # Pages written one by one are a series each; a preview is a series of another shape.
        alike: dict[tuple[Any, ...], list[Any]] = {}
        for series in file.series:
            alike.setdefault((series.shape, series.dtype), []).append(series)
        array = max(map(_array, alike.values()), key=lambda array: math.prod(array.shape))
        described = (file.shaped_metadata or [{}])[0]
        wavelengths = _wavelengths(file, described)
        if array.shape[2:] in ((3,), (4,)) and array.band_axis and array.dtype == "u1" and not wavelengths:
            load_rgb = array.load
            array = Array(array.shape[:2], array.dtype, lambda: grey_of(load_rgb(), path))
        yield Contents({"image": array}, wavelengths, described.get(STAMP, ""), picture=True)


def write(path: Path, output: Output) -> None:
    metadata = {STAMP: output.stamp, "wavelengths": output.wavelengths}
    # Samples in separate planes are what GIS tools take for bands.
    planes = "separate" if output.values.ndim == 3 and len(output.values) > 1 else None
    tifffile.imwrite(path, output.values, photometric="minisblack", planarconfig=planes, metadata=metadata)
