"""Loading on first need, by one thread at a time. Every import inside a function comes this way.

Python locks each module apart, which is not enough. A thread that imports `a.b` does not wait for
one that is running `a`. If each then needs a module that the other has begun, one gets it half made
and fails. That takes `a` out of `sys.modules`, and the other dies of `KeyError: 'a'`.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import TypeVar

Loaded = TypeVar("Loaded")

turn = threading.RLock()
# Python cannot see a deadlock that this lock is part of. After these seconds its own must do.
_PATIENCE = 60
# How an import fails when it meets one that the user's code makes in another thread.
_CLASHES = (AttributeError, ImportError, KeyError, RuntimeError)
_GIVING_WAY = 0.2  # seconds in which that import takes the locks that ours has dropped

_finished: dict[str, ModuleType] = {}


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Loading makes many objects and no garbage, and looking for some takes 7% of its time."""
    if not gc.isenabled():
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        gc.enable()


def _is_importing_autobit() -> bool:
    """Whether this thread holds the lock of a module that whoever has the turn may wait for."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        is_in_import = frame.f_code.co_name in ("<module>", "find_spec")
        if is_in_import and str(frame.f_globals.get("__name__")).startswith("autobit."):
            return True
        frame = frame.f_back
    return False


def in_turn(load: Callable[[], Loaded]) -> Loaded:
    """Call `load` while no other thread loads. It may be called twice."""
    is_nested = _is_importing_autobit()
    try:
        turn.acquire(timeout=0 if is_nested else _PATIENCE)
        try:
            return load()
        except _CLASHES as error:
            if is_nested or isinstance(error, ModuleNotFoundError) or threading.active_count() < 2:
                raise
            time.sleep(_GIVING_WAY)
            return load()
    finally:
        try:  # noqa: SIM105 - Ctrl-C could land in a context manager before the release
            turn.release()
        except RuntimeError:  # it went ahead out of turn
            pass


def on_first_need(load: Callable[[], Loaded]) -> Callable[[], Loaded]:
    """Make a function run once, while no other thread loads, and keep its result.

    In it, write `from scipy import fft`, which unlike `import scipy.fft` waits for the package.
    Call it with no lock held that a fork waits for.
    """
    once = functools.cache(load)
    return functools.cache(functools.wraps(load)(lambda: in_turn(once)))


def _import_from_the_top(name: str) -> ModuleType:
    if parent := name.rpartition(".")[0]:
        _import_from_the_top(parent)
    return importlib.import_module(name)


def load_module(name: str) -> ModuleType:
    """The module of this name, for where an import statement cannot say it."""
    module = _finished.get(name)
    if module is None or module is not sys.modules.get(name):
        module = in_turn(lambda: _import_from_the_top(name))
        if not _is_importing_autobit():  # or it may be half made, by this very thread
            _finished[name] = module
    return module
