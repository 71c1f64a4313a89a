"""What the current thread has switched on."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class ThreadModes(threading.local):
    grad_enabled = True
    inference = False
    # Grad mode on and inference mode off, kept as one flag for the dispatch path.
    recording = True
    interceptors: tuple[Any, ...] = ()
    listeners: tuple[Any, ...] = ()


current = ThreadModes()

# One entry for each use, in any thread. While a list is empty, the dispatch path is spared
# the slower look at `current`.
intercepted: list[None] = []
inferring: list[None] = []


def set_grad_modes(grad_enabled: bool, inference: bool) -> None:
    if inference != current.inference:
        inferring.append(None) if inference else inferring.pop()
    current.grad_enabled = grad_enabled
    current.inference = inference
    current.recording = grad_enabled and not inference


@contextmanager
def interceptors(stack: tuple[Any, ...]) -> Iterator[None]:
    """Replace this thread's stack of interceptors for a block."""
    before = current.interceptors
    intercepted.append(None)
    try:
        current.interceptors = stack
        yield
    finally:
        current.interceptors = before
        intercepted.pop()
