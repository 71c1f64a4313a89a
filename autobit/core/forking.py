"""A fork waits until no other thread is importing, compiling, drawing or in BLAS.

The child has only the thread that forked, so a lock that another one held would stay shut for ever.
"""

from __future__ import annotations

# These two lock themselves for a fork. Loaded first, they do so after we wait for their users.
import concurrent.futures.thread  # noqa: F401
import functools
import logging  # noqa: F401
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, TypeVar

from autobit.core import loading
from autobit.core.system import SYSTEM

_LOADED_ON_NEED = ("autobit.", "llvmlite", "ml_dtypes", "numba", "numpy.", "scipy", "threadpoolctl")

LockFinder = Callable[[], AbstractContextManager[Any] | None]
Function = TypeVar("Function", bound=Callable[..., Any])


def _numbas_lock() -> AbstractContextManager[Any] | None:
    return getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)


# Whoever loads may take the others, so the turn comes first.
_finders: list[LockFinder] = [lambda: loading.turn, _numbas_lock]
_forking = threading.local()
# A fork shuts the gate, and waits for the threads that are inside.
_gate = threading.RLock()
_inside: dict[int, None] = {}


def between_forks(function: Function) -> Function:
    """OpenBLAS stops its threads before a fork, and hangs if they work for another thread."""

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        if (thread := threading.get_ident()) in _inside:
            return function(*args, **kwargs)
        try:
            with _gate:
                _inside[thread] = None
            return function(*args, **kwargs)
        finally:
            _inside.pop(thread, None)

    return guarded  # type: ignore[return-value]


def hold_across_forks(find_lock: LockFinder) -> None:
    """Have each fork hold the lock that `find_lock` then returns. Its holders take no other."""
    _finders.append(find_lock)


def _another_is_importing() -> bool:
    """Python resets its one big import lock in the child, but not the lock of each module.

    The turn is not enough: NumPy and SciPy import inside their functions, and so do users.
    """
    references = getattr(sys.modules["_frozen_importlib"], "_module_locks", {}).copy()
    locks = [x() for name, x in references.items() if name.startswith(_LOADED_ON_NEED)]
    return any(lock and lock.owner not in (None, threading.get_ident()) for lock in locks)


def _wait_for_others() -> None:
    _forking.held = held = ExitStack()
    while True:
        if not _another_is_importing():
            held.enter_context(_gate)
            while _inside.keys() - {threading.get_ident()}:
                time.sleep(0.001)
            for find_lock in _finders:
                if lock := find_lock():
                    held.enter_context(lock)
            if not _another_is_importing():
                return
            held.close()
        time.sleep(0.001)


def _let_go() -> None:
    _forking.held.close()


SYSTEM.at_fork(before=_wait_for_others, after_in_parent=_let_go, after_in_child=_let_go)
