"""Which module reads a file, and what the user is told when that fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from ..errors import InputError
from .contents import FORMAT_VERSION, Contents

# In the order in which they are tried beside a header.
ENVI_DATA_SUFFIXES = (".img", ".raw", ".dat", ".bil", ".bip", ".bsq", ".bin")
# Each module has `open_file(path)`, a context that gives `Contents`, and may have `write(path, output)`.
FORMATS = {
    ".mat": "mat",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".he5": "hdf5",
    ".npy": "npy",
    ".npz": "npy",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".png": "png",
    ".exr": "exr",
    ".hdr": "envi",
} | dict.fromkeys(ENVI_DATA_SUFFIXES, "envi")


def format_of(path: Path) -> str | None:
    return "png" if path.is_dir() else FORMATS.get(path.suffix.lower())


def format_module(name: str) -> ModuleType:
    """Imported on first use, along with the format's library."""
    return import_module(f"{__package__}.{name}")


def visible_entries(folder: Path) -> list[Path]:
    """A folder's entries, without what operating systems and archivers leave there."""
    return [entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$", "__MACOSX"))]


def check_exists(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")


@contextmanager
def opened(path: Path) -> Iterator[Contents]:
    """The file's contents. A failure to decode them, now or when an array is loaded, is an `InputError`."""
    check_exists(path)
    name = format_of(path)
    if name is None:
        raise InputError(f"{path} is of no known format. These are read: {' '.join(FORMATS)}.")
    module = format_module(name)
    try:
        with module.open_file(path) as contents:
            if int(contents.stamp_fields.get("version", 0)) > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer mgir-specat. Upgrade to read it.")
            yield contents
    except (InputError, PermissionError):
        raise
    except MemoryError:
        raise InputError(f"{path} does not fit in this computer's memory. Split or crop it.") from None
    except Exception as error:  # Each library fails on bad bytes in its own ways.
        raise InputError(
            f"{path} cannot be read as {name.upper()} ({error or type(error).__name__}). It is damaged, "
            "cut short or of another format: download or save it again."
        ) from error
