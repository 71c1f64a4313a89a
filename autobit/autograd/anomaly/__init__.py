"""Finding the op that first made a NaN or an infinity, in the forward or the backward pass."""

from __future__ import annotations

import threading
from contextlib import ContextDecorator, ExitStack
from typing import NamedTuple

import numpy as np

from autobit.autograd.anomaly.detector import Detector
from autobit.autograd.anomaly.sites import Witness
from autobit.core.base import wrap
from autobit.core.listeners import listening
from autobit.dispatch import read

__all__ = ["detect_anomaly", "is_anomaly_enabled", "set_detect_anomaly"]


class _State(threading.local):
    listener: Witness | None = None
    running: ExitStack | None = None


_state = _State()


def _install(listener: Witness | None) -> None:
    if listener is _state.listener:
        return
    if _state.running is not None:
        _state.running.close()
    _state.listener, _state.running = listener, ExitStack()
    if listener is not None:
        _state.running.enter_context(listening(listener))


class _Change(NamedTuple):
    """A change of this thread's mode."""

    before: Witness | None
    after: Witness | None

    @classmethod
    def to(cls, enabled: bool, check_nan: bool) -> _Change:
        before, after = _state.listener, None
        if enabled:
            # Keeps a function that is being compiled from replaying without the checks.
            read(wrap(np.zeros(())), "anomaly mode")
            kind = Detector if check_nan else Witness
            after = before if type(before) is kind else kind()
        _install(after)
        return cls(before, after)

    def undo(self, failed: bool) -> None:
        _install(self.before)
        if isinstance(self.after, Detector) and self.after is not self.before and not failed:
            self.after.finish()


def is_anomaly_enabled() -> bool:
    """Whether this thread is detecting anomalies."""
    return _state.listener is not None


class set_detect_anomaly:
    """Switch `detect_anomaly` on or off in this thread: for good, or for a `with` block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._change = _Change.to(bool(mode), check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, *exception: object) -> None:
        self._change.undo(failed=kind is not None)


class detect_anomaly(ContextDecorator):
    """A block or decorator that names the first op to turn finite values into NaN or inf.

    The `RuntimeError` gives the op, the line that called it, the element and its inputs. It waits
    while a later op might still mask the value, at most until the block ends. Any other error of a
    backward pass gets a note with the line of the forward call, and `check_nan=False` leaves only
    that. It holds for the calling thread, where compiled functions run eagerly.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self._check_nan = check_nan
        self._changes: list[_Change] = []

    def _recreate_cm(self) -> detect_anomaly:
        # Threads may share a decorated function.
        return detect_anomaly(self._check_nan)

    def __enter__(self) -> None:
        self._changes.append(_Change.to(True, self._check_nan))

    def __exit__(self, kind: object, *exception: object) -> None:
        self._changes.pop().undo(failed=kind is not None)
