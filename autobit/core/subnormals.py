"""Whether this thread's processor flushes subnormal numbers to zero."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Once anyone has asked for flushing: what switches it on or off, and tells whether it was on.
switches: list[Callable[[bool], bool]] = []


@contextmanager
def kept() -> Iterator[None]:
    """For writing code, whose constants must be right whichever way it is run."""
    was_flushing = bool(switches) and switches[0](False)
    try:
        yield
    finally:
        if was_flushing:
            switches[0](True)
