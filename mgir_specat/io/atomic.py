"""Writes that either finish or leave nothing behind."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STAGING_PREFIX = ".writing-"


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a staging path of the same name; on success it, and any file beside it, moves into place."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=path.parent) as folder:
        staged = Path(folder) / path.name
        yield staged
        # The named file goes last: it is the one that readers look for.
        files = sorted(Path(folder).iterdir(), key=lambda file: file == staged)
        for file in files:
            with file.open("r+b") as written:
                os.fsync(written.fileno())
        for file in files:
            file.replace(path.parent / file.name)


def write_text(path: str | Path, text: str) -> None:
    with atomic_path(path) as staged:
        staged.write_text(text, encoding="utf-8")
