"""A call under a profile hook, with the cycle collector off.

A profiler written in C cannot be put back through `sys`, which may not even show it. So it is read
from the thread's state, and restored through Python's C interface.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any

from autobit.core.collector import without_collecting

_Words = ctypes.c_void_p * 24  # a thread's state has more, and the profiler is among these
_thread_state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))
_set_profiler = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyEval_SetProfile", ctypes.pythonapi)
)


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
    # The collector would run unrelated finalizers in the function.
    return without_collecting(_with_hook, hook, function)


def _with_hook(hook: Any, function: Callable[[], Any]) -> tuple[Any, bool]:
    place = _place_of_profiler()
    kept, (profiler, _, its_object) = sys.getprofile(), _thread_words()[place : place + 3]
    try:
        _set_profiler(None, None)  # so that it does not see a call start and never return
        sys.setprofile(hook)
        return function(), sys.getprofile() is hook
    finally:
        _set_profiler(profiler, its_object)
        del kept
