"""Replacing a file so that it holds either all of the old or all of the new."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

Path = str | os.PathLike[str]


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` if the block ends without an error."""
    if os.path.exists(path) and not os.path.isfile(path):
        # A pipe or a device is written to, and must not be replaced.
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    if not os.path.isdir(folder):
        raise RuntimeError(f"save: the parent directory {folder} does not exist; create it first")
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise PermissionError(f"save: {target} is read-only; choose another path")
    draft = os.path.join(folder, f".{os.urandom(8).hex()}.partial")
    try:
        with open(draft, "xb") as file:
            with suppress(OSError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)
