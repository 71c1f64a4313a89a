"""A call under a profile hook, with the cycle collector off."""

from __future__ import annotations

import gc
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

# The threads for which the collector is off. It would run unrelated finalizers in their functions.
_pausing: dict[int, None] = {}


def _resume_collecting() -> None:
    if _pausing:
        _pausing.clear()
        gc.enable()


os.register_at_fork(after_in_child=_resume_collecting)


def profiled(hook: Any, function: Callable[[], Any]) -> tuple[Any, bool]:
    """The function's result, and whether the hook saw all of it: one that raises is removed.

    It is no context manager, since Ctrl-C can keep an `__exit__` from starting.
    """
    before: Any = sys.getprofile()
    thread = threading.get_ident()
    try:
        try:
            if gc.isenabled() or _pausing:
                _pausing[thread] = None
                gc.disable()
            sys.setprofile(hook)
            return function(), sys.getprofile() is hook
        finally:
            if before is None or callable(before):
                sys.setprofile(before)
            else:
                before.enable()  # cProfile's own object
    finally:
        if thread in _pausing:
            del _pausing[thread]
            if not _pausing:
                gc.enable()
