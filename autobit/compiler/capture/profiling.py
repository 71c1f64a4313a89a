"""A call under a profile hook, with the cycle collector off.

A profiler written in C cannot be put back through `sys`, which may not even show it. So it is read
from the thread's state, and restored through Python's C interface.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import sys
import threading
from collections.abc import Callable
from typing import Any

from autobit.core.system import SYSTEM

_Words = ctypes.c_void_p * 24  # a thread's state has more, and the profiler is among these
_thread_state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))
_set_profiler = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyEval_SetProfile", ctypes.pythonapi)
)

# The threads for which the collector is off. It would run unrelated finalizers in their functions.
_pausing: dict[int, None] = {}


def _resume_collecting() -> None:
    if _pausing:
        _pausing.clear()
        gc.enable()


SYSTEM.at_fork(after_in_child=_resume_collecting)


def _thread_words() -> list[int | None]:
    return [*_Words.from_address(_thread_state())]


@functools.cache
def _place_of_profiler() -> int:
    """Which word of a thread's state holds the profiler's function. Its object is two further."""

    def marker(*event: object) -> None:
        pass

    kept, before = sys.getprofile(), _thread_words()
    _set_profiler(None, None)
    sys.setprofile(marker)
    place = _thread_words().index(id(marker)) - 2
    _set_profiler(before[place], before[place + 2])
    del kept
    return place


def can_profile() -> bool:
    """Python calls no hook while one is running, as it is at a debugger's prompt."""
    events: list[str] = []
    profiled(lambda frame, event, argument: events.append(event), lambda: None)
    return bool(events)


def profiled(hook: Any, function: Callable[[], Any]) -> tuple[Any, bool]:
    """The function's result, and whether the hook saw all of it: one that raises is removed.

    It is no context manager, since Ctrl-C can keep an `__exit__` from starting.
    """
    place, thread = _place_of_profiler(), threading.get_ident()
    is_nested = thread in _pausing
    kept, (profiler, _, its_object) = sys.getprofile(), _thread_words()[place : place + 3]
    try:
        try:
            if gc.isenabled() or _pausing:
                _pausing[thread] = None
                gc.disable()
            _set_profiler(None, None)  # so that it does not see a call start and never return
            sys.setprofile(hook)
            return function(), sys.getprofile() is hook
        finally:
            _set_profiler(profiler, its_object)
            del kept
    finally:
        if thread in _pausing and not is_nested:
            del _pausing[thread]
            if not _pausing:
                gc.enable()
