"""Keeping the user's code out of the stream's slow work, whose ops would be taken for its own."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` is ten times as slow, for its enums
import functools
import gc
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _users_handlers() -> dict[int, Any]:
    if threading.current_thread() is not threading.main_thread():
        return {}
    handlers = {n: _signal.getsignal(n) for n in range(1, _signal.NSIG)}
    return {
        n: x for n, x in handlers.items() if callable(x) and x is not _signal.default_int_handler
    }


def undisturbed(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Signal handlers and the cycle collector wait until it returns. Ctrl-C does not."""

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Result:
        handlers, collects = _users_handlers(), gc.isenabled()
        held: list[tuple[int, Any]] = []
        try:
            gc.disable()
            for number in handlers:
                _signal.signal(number, lambda *arrival: held.append(arrival))
            return function(*args, **kwargs)
        finally:
            if collects:
                gc.enable()
            for number, handler in handlers.items():
                _signal.signal(number, handler)
            for number, frame in held:
                handlers[number](number, frame)

    return run
