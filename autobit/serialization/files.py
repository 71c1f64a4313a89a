"""Saving under a name, so that the file holds either all of the old or all of the new."""

from __future__ import annotations

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

from autobit.core.system import SYSTEM

Path = str | os.PathLike[str]

# A mount point, as a file lent to a container is, or another user's file in a sticky folder.
_CANNOT_BE_RENAMED_OVER = (errno.EBUSY, errno.EXDEV, errno.EPERM)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A draft, whose contents become those of `path` if the block ends without an error.

    It is renamed, unless the file that is there has to remain the same file.
    """
    old = os.stat(path) if os.path.exists(path) else None
    if old is not None and not stat.S_ISREG(old.st_mode):
        # A pipe or a device is written to, and must not be replaced.
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    if old is None and not os.path.isdir(folder):
        raise RuntimeError(f"save: the parent directory {folder} does not exist; create it first")
    if old is not None and not os.access(path, os.W_OK):
        raise PermissionError(f"save: {target} is read-only; choose another path")
    # A file with no link has no folder: it is reached through a descriptor, under /dev/fd.
    is_beside = old is None or (old.st_nlink > 0 and os.access(folder, os.W_OK))
    with ExitStack() as stack:
        name = os.path.join(folder, f".{os.urandom(8).hex()}.partial")
        stack.callback(_remove, name)
        if is_beside:
            draft = stack.enter_context(open(name, "x+b"))
        else:
            draft = stack.enter_context(tempfile.TemporaryFile())
        can_replace = is_beside and (old is None or _take_after(name, target, old))
        yield draft
        draft.flush()
        os.fsync(draft.fileno())
        is_mapped = old is not None and SYSTEM.may_be_mapped(target, old)
        if is_beside and (is_mapped or (can_replace and not _is_shared(old))):
            try:
                return SYSTEM.replace(draft, target)
            except OSError as error:
                is_held = is_mapped and isinstance(error, PermissionError)
                if old is None or not (is_held or error.errno in _CANNOT_BE_RENAMED_OVER):
                    raise
        if is_mapped:
            raise RuntimeError(
                f"save: {target} cannot be replaced, and writing into it would change tensors "
                "that are mapped from it, or what is being read; choose another path, close it, "
                "or load it without mmap=True"
            )
        _overwrite(path, draft)


def _remove(name: str) -> None:
    with suppress(OSError):
        os.remove(name)


def _take_after(draft: str, target: str, old: os.stat_result) -> bool:
    """Give a draft the permissions and attributes of the target. Whether it has its owners too."""
    with suppress(OSError):
        shutil.copystat(target, draft)
    with suppress(OSError):
        SYSTEM.give_owners(draft, old)
    new = os.stat(draft)
    return (new.st_uid, new.st_gid) == (old.st_uid, old.st_gid)


def _is_shared(old: os.stat_result | None) -> bool:
    """Whether someone expects to find what is saved through another link, or an open handle.

    An empty file has nothing to lose, and may be a temporary one that another process holds.
    """
    return old is not None and (old.st_nlink > 1 or not old.st_size or SYSTEM.is_open_to_write(old))


def _overwrite(path: Path, draft: IO[bytes]) -> None:
    """Copy a draft into a file. What lengthens it goes first, so a full disk can be undone."""
    with open(os.open(path, os.O_WRONLY), "wb", buffering=0) as file:
        old_size, new_size = file.seek(0, os.SEEK_END), draft.seek(0, os.SEEK_END)
        try:
            _copy(draft, file, old_size, new_size)
        except BaseException:
            file.truncate(old_size)
            raise
        _copy(draft, file, 0, min(old_size, new_size))
        file.truncate(new_size)
        os.fsync(file.fileno())


def _copy(draft: IO[bytes], file: IO[bytes], start: int, stop: int) -> None:
    while start < stop:
        draft.seek(start)
        file.seek(start)
        start += file.write(draft.read(min(stop - start, 1 << 24)))
