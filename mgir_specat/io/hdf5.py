"""HDF5 files, MATLAB's v7.3 among them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from .contents import STAMP, Array, Contents, Output
from .wavelengths import names_wavelengths


def _array(dataset: h5py.Dataset, matlab: bool) -> Array:
    if matlab:
        logical = dataset.attrs.get("MATLAB_class") == b"logical"
        return Array(dataset.shape[::-1], np.dtype(bool) if logical else dataset.dtype, lambda: dataset[()].T)
    # Read by rows, a compressed chunk would be unpacked again for each block that it spans.
    return Array(dataset.shape, dataset.dtype, lambda: dataset[()] if dataset.chunks else dataset)


@contextmanager
def open_file(path: Path, matlab: bool = False) -> Iterator[Contents]:
    with h5py.File(path, "r") as file:
        arrays = {}

        def visit(name: str, node: h5py.HLObject) -> None:
            for attribute in filter(names_wavelengths, node.attrs):
                arrays[f"{name}/{attribute}"] = Array.holding(np.asarray(node.attrs[attribute]))
            is_array = isinstance(node, h5py.Dataset) and node.shape and not name.startswith("#")
            if is_array and node.attrs.get("MATLAB_class") != b"char":
                arrays[name] = _array(node, matlab or "MATLAB_class" in node.attrs)

        visit("", file)
        file.visititems(visit)
        stamp = file[STAMP][()].tobytes().decode("utf-16-le") if STAMP in file else file.attrs.get(STAMP, "")
        yield Contents(arrays, stamp=stamp)


def write_rows(path: Path, shape: Sequence[int], blocks: Iterable[Output]) -> None:
    """Write an (H, W, bands) cube or an (H, W) frame, given as blocks of rows from the top down."""
    with h5py.File(path, "w") as file:
        top = 0
        for block in blocks:
            dataset = file.require_dataset(block.name, tuple(shape), np.float32)
            rows = block.bands_last
            for start in range(0, len(rows), 16):
                part = np.ascontiguousarray(rows[start : start + 16])
                dataset[top : top + len(part)] = part
                top += len(part)
        if block.wavelengths is not None:
            file["wavelengths"] = np.array(block.wavelengths, float)
            file["wavelengths"].attrs["units"] = "nm"
        file.attrs[STAMP] = block.stamp


def write(path: Path, output: Output) -> None:
    write_rows(path, output.bands_last.shape, [output])
