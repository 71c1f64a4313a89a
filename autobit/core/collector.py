"""A call with Python's cycle collector off, for as long as any thread is in one."""

from __future__ import annotations

import gc
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from autobit.core.system import SYSTEM

Result = TypeVar("Result")

_pausing: dict[int, None] = {}  # threads


def _resume_collecting() -> None:
    if _pausing:
        _pausing.clear()
        gc.enable()


SYSTEM.at_fork(after_in_child=_resume_collecting)


def without_collecting(function: Callable[..., Result], /, *args: Any) -> Result:
    """It is no context manager, since Ctrl-C can keep an `__exit__` from starting."""
    thread = threading.get_ident()
    is_nested = thread in _pausing
    try:
        if gc.isenabled() or _pausing:
            _pausing[thread] = None
            gc.disable()
        return function(*args)
    finally:
        if thread in _pausing and not is_nested:
            del _pausing[thread]
            if not _pausing:
                gc.enable()
