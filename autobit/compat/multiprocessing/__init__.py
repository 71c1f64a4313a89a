"""The standard library's `multiprocessing`, and `spawn`.

A tensor reaches another process as a copy, unless `share_memory_` has been called on it.
"""

import multiprocessing as _standard
from typing import Any

from autobit.compat.multiprocessing.spawn import (
    ProcessContext,
    ProcessExitedException,
    ProcessRaisedException,
    SpawnContext,
    spawn,
    start_processes,
)

__all__ = [
    "ProcessContext",
    "ProcessExitedException",
    "ProcessRaisedException",
    "SpawnContext",
    "get_all_sharing_strategies",
    "get_sharing_strategy",
    "set_sharing_strategy",
    "spawn",
    "start_processes",
]
__all__ += _standard.__all__


def __getattr__(name: str) -> Any:
    if not name.startswith("_") and hasattr(_standard, name):
        return getattr(_standard, name)
    raise AttributeError(f"module 'autobit.multiprocessing' has no attribute {name!r}")


def get_all_sharing_strategies() -> set[str]:
    """The names that `set_sharing_strategy` takes."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """Always "file_descriptor"."""
    return "file_descriptor"


def set_sharing_strategy(new_strategy: str) -> None:
    """Changes nothing. Only what `share_memory_` has moved keeps files open, and no batch does."""
    if new_strategy not in (known := get_all_sharing_strategies()):
        raise ValueError(f"set_sharing_strategy: got {new_strategy!r}; pass one of {sorted(known)}")
