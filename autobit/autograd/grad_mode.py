"""The grad modes, under the name that PyTorch has for their module."""

from __future__ import annotations

import threading
from contextlib import ContextDecorator
from typing import Any

from autobit.core.grad_mode import *  # noqa: F403


class _Permission(threading.local):
    is_given = True


_multithreading = _Permission()


def is_multithreading_enabled() -> bool:
    """What `set_multithreading_enabled` has set in this thread."""
    return _multithreading.is_given


class set_multithreading_enabled(ContextDecorator):
    """Allow or forbid other threads to run backward passes. Here the caller's always does."""

    def __init__(self, mode: bool) -> None:
        self.mode, self.prev = mode, _multithreading.is_given
        _multithreading.is_given = mode

    def __call__(self, function: Any) -> Any:
        _multithreading.is_given = self.prev
        return super().__call__(function)

    def _recreate_cm(self) -> set_multithreading_enabled:
        return set_multithreading_enabled(self.mode)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _multithreading.is_given = self.prev
