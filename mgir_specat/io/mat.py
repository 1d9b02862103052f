"""MATLAB files. v7.3 is HDF5 with every array's axes reversed."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .contents import STAMP, Array, Contents, Output, check_length

HEADER_BYTES = 128
V73_HEADER = b"MATLAB 7.3 MAT-file, HDF5 schema 1.00 .".ljust(124) + b"\x00\x02IM"
V5_MAX_BYTES = 2**31 - 1024
NUMERIC_CLASSES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")
}


@contextmanager
def open_file(path: Path) -> Iterator[Contents]:
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
    if header.startswith((b"MATLAB 7.3", b"\x89HDF")):
        from . import hdf5

        with hdf5.open_file(path, matlab=True) as contents:
            yield contents
    elif header[126:] in (b"IM", b"MI"):
        _check_complete(path, "<" if header[126:] == b"IM" else ">")
        yield _v5_contents(path)
    else:
        raise ValueError(f"it begins with {header[:24]!r}, not with a v5 or v7.3 header")


def _check_complete(path: Path, byte_order: str) -> None:
    """SciPy lists a file that is cut short as if it merely had fewer variables."""
    end = HEADER_BYTES
    with path.open("rb") as file:
        while len(tag := file.read(8) if file.seek(end) else b"") == 8:
            end += 8 + struct.unpack(f"{byte_order}2I", tag)[1]
    check_length(path, end)


def _load(path: Path, name: str, **options: bool) -> Any:
    from scipy.io import loadmat

    return loadmat(str(path), variable_names=[name], **options)[name]


def _fields(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _fields(f"{name}/{field}", inner)
    elif isinstance(value, np.ndarray):
        yield name, Array.holding(value)


def _v5_contents(path: Path) -> Contents:
    from scipy.io import whosmat

    arrays, stamp = {}, ""
    for name, shape, matlab_class in whosmat(str(path)):
        if matlab_class in NUMERIC_CLASSES:
            # The class, not the stored type: MATLAB packs whole doubles into small integers.
            arrays[name] = Array(shape, np.dtype(NUMERIC_CLASSES[matlab_class]), partial(_load, path, name))
        elif matlab_class == "struct":
            arrays.update(_fields(name, _load(path, name, simplify_cells=True)))
        elif name == STAMP:
            stamp = _load(path, name).item()
    return Contents(arrays, stamp=stamp)


def write(path: Path, output: Output) -> None:
    if output.values.nbytes > V5_MAX_BYTES:
        _write_v73(path, output)
    else:
        from scipy.io import savemat

        savemat(str(path), output.variables, appendmat=False)


def _write_v73(path: Path, output: Output) -> None:
    import h5py

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in output.variables.items():
            is_text = isinstance(value, str)
            stored = np.atleast_2d(np.frombuffer(value.encode("utf-16-le"), "<u2") if is_text else value).T
            dataset = file.create_dataset(name, stored.shape, stored.dtype)
            for index, plane in enumerate(stored):
                dataset[index] = plane
            matlab_class = "char" if is_text else "single" if stored.dtype == np.float32 else "double"
            dataset.attrs["MATLAB_class"] = np.bytes_(matlab_class)
            if is_text:
                dataset.attrs["MATLAB_int_decode"] = np.int32(2)
    with path.open("r+b") as written:
        written.write(V73_HEADER)
