"""Machine code on disk. Any failure to read or write it only costs a compilation."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

_DIGEST_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    """`AUTOBIT_CACHE_DIR`, or `autobit` in the user's cache folder."""
    if chosen := os.environ.get("AUTOBIT_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "autobit")


def _seal(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def fetch(key: str) -> bytes | None:
    try:
        stored = (folder() / key).read_bytes()
    except OSError:
        return None
    seal, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return code if seal == _seal(key, code) else None


def keep(key: str, code: bytes) -> None:
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=folder())
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_seal(key, code) + code)
            os.replace(draft, folder() / key)
        except OSError:
            os.unlink(draft)
