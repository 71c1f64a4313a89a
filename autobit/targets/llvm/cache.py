"""Machine code on disk. Any failure to read or write it only costs a compilation."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import tempfile
import time
from pathlib import Path

from autobit.core.system import SYSTEM

_DIGEST_BYTES = hashlib.sha256().digest_size
_DEFAULT_LIMIT = "128M"
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_BLOCK = 4096  # a file takes whole ones, which also bounds the number of entries
# The folder may hold anything. No file is touched unless it is named so.
_OURS = re.compile(r"[0-9a-f]{40}\.autobit(?P<draft>\.\w+\.partial)?")
_DRAFT_SECONDS = 600  # after which its writer has surely died
# A RuntimeError says that the user has no home folder.
_FAILURES = OSError, RuntimeError

# By folder and limit: the bytes that this process may write before it measures the folder again.
_allowances: dict[tuple[Path, int], int] = {}


def folder() -> Path:
    """`AUTOBIT_CACHE_DIR`, or `autobit` in the user's cache folder."""
    if chosen := os.environ.get("AUTOBIT_CACHE_DIR"):
        return Path(chosen).expanduser()
    shared = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (shared if shared.is_absolute() else SYSTEM.cache_home()) / "autobit"


def _limit() -> int:
    chosen = os.environ.get("AUTOBIT_CACHE_BYTES") or _DEFAULT_LIMIT
    if not (size := re.fullmatch(r"([0-9]{1,20})([KMG]?)", chosen.strip().upper())):
        raise ValueError(
            f"AUTOBIT_CACHE_BYTES is {chosen!r}; set it to a whole number of bytes, or to one "
            f"with K, M or G, such as {_DEFAULT_LIMIT}"
        )
    return int(size[1]) * _UNITS[size[2]]


def _path(key: str) -> Path:
    return folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:40]}.autobit"


def _seal(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def fetch(key: str) -> bytes | None:
    """The code that was kept under `key`, if every byte of it is as it was."""
    if not _limit():
        return None
    try:
        stored = (path := _path(key)).read_bytes()
    except _FAILURES:
        return None
    seal, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    if seal != _seal(key, code):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # many systems keep no times of access
    return code


def keep(key: str, code: bytes) -> None:
    limit, stored = _limit(), _seal(key, code) + code
    if (size := _in_blocks(len(stored))) > limit:
        return
    with contextlib.suppress(*_FAILURES):
        path = _path(key)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _make_room(path.parent, limit, size)
        _write_whole(path, stored)


def _write_whole(path: Path, stored: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(".partial", f"{path.name}.", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(stored)
        os.replace(draft, path)
    except BaseException:
        _remove(draft)
        raise


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):  # another process may have been quicker
        os.unlink(path)


def _in_blocks(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK


def _make_room(place: Path, limit: int, size: int) -> None:
    allowance = _allowances.get((place, limit), 0) - size
    if allowance < 0:
        # Other processes write too, so none counts on more than a part of the room.
        part = limit // 8
        allowance = min(part, limit - size - _shrink(place, limit - size - part))
    _allowances[place, limit] = allowance


def _shrink(place: Path, most: int) -> int:
    """Remove abandoned drafts, and the least recently used entries. Return the bytes that stay."""
    entries = []
    with os.scandir(place) as files:
        for file in files:
            with contextlib.suppress(OSError):
                if (name := _OURS.fullmatch(file.name)) and file.is_file(follow_symlinks=False):
                    status = file.stat()
                    if not name["draft"]:
                        entries.append((status.st_mtime_ns, _in_blocks(status.st_size), file.path))
                    elif time.time() - status.st_mtime > _DRAFT_SECONDS:
                        _remove(file.path)
    total = sum(size for _, size, _ in entries)
    for _, size, path in sorted(entries):
        if total <= most:
            break
        _remove(path)
        total -= size
    return total
