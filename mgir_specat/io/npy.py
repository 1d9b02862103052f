"""NumPy's NPY and NPZ files. Pickled objects in them are never loaded."""

import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from ..errors import InputError
from .contents import STAMP, Array, Contents, Output, check_length


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    is_first_version = npy_format.read_magic(file) == (1, 0)
    read = npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype


def _npy_contents(path: Path) -> Contents:
    with path.open("rb") as file:
        shape, dtype = _header(file)
        if dtype.hasobject:
            raise InputError(
                f"{path} holds pickled objects, which are never loaded. Save the array alone with numpy.save."
            )
        end = file.tell() + math.prod(shape) * dtype.itemsize
        check_length(path, end)
        file.seek(end)
        trailer = file.read(2**20)
    extras = json.loads(trailer) if trailer.startswith(f'{{"{STAMP}"'.encode()) else {}
    array = Array(shape, dtype, partial(np.load, path, mmap_mode="r"))
    return Contents({"array": array}, extras.get("wavelengths"), extras.get(STAMP, ""))


@contextmanager
def open_file(path: Path) -> Iterator[Contents]:
    if path.suffix.lower() == ".npy":
        yield _npy_contents(path)
        return
    with zipfile.ZipFile(path) as archive:

        def load(member: str) -> np.ndarray:
            with archive.open(member) as file:
                return npy_format.read_array(file, allow_pickle=False)

        arrays = {}
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as file:
                    arrays[member.removesuffix(".npy")] = Array(*_header(file), partial(load, member))
        yield Contents(arrays, stamp=arrays.pop(STAMP).load().item() if STAMP in arrays else "")


def write(path: Path, output: Output) -> None:
    with path.open("wb") as file:
        if path.suffix.lower() == ".npz":
            np.savez(file, **output.variables)
            return
        values = output.bands_last
        header = {"descr": values.dtype.str, "fortran_order": False, "shape": values.shape}
        npy_format.write_array_header_1_0(file, header)
        for row in values:
            file.write(np.ascontiguousarray(row).data)
        # NPY has no place for metadata, but NumPy reads no further than the array.
        file.write(json.dumps({STAMP: output.stamp, "wavelengths": output.wavelengths}).encode())
