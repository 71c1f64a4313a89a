"""Functions that hooks leave for the end of a backward pass."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from autobit.core.events import announce
from autobit.core.modes import call_switched
from autobit.tape.engine import modes_of_a_pass

Result = TypeVar("Result")


class _InnermostPass(threading.local):
    callbacks: list[Callable[[], object]] | None = None


_innermost = _InnermostPass()


def then_callbacks(create_graph: bool, function: Callable[..., Result], *args: Any) -> Result:
    """Run a pass, and then what was queued in it. One that fails drops the queue."""
    outer = _innermost.callbacks
    queued: list[Callable[[], object]] = []
    try:
        _innermost.callbacks = queued
        result = function(*args)
        for callback in queued:
            call_switched(modes_of_a_pass(create_graph), callback)
        return result
    finally:
        _innermost.callbacks = outer


class ExecutionEngine:
    """What libraries use of `Variable._execution_engine`."""

    def queue_callback(self, callback: Callable[[], object]) -> None:
        """From a hook or a `backward`: call this when the pass is over and each `.grad` is set."""
        if not callable(callback):
            raise TypeError(f"queue_callback: got {callback!r}; pass a function")
        if _innermost.callbacks is None:
            raise RuntimeError("queue_callback: no backward pass is running; call it from a hook")
        announce("unrepeatable", "calls `queue_callback`", "do that work after backward")
        _innermost.callbacks.append(callback)
