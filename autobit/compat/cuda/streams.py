"""Streams and events. All work runs in the order in which it is given, which meets any wait."""

from __future__ import annotations

import contextlib
import time

from autobit.compat.cuda.calls import _driver, synchronize
from autobit.core.device import CUDA, DeviceLike

__all__ = ["Event", "Stream", "current_stream", "default_stream", "stream"]


class Event:
    """A point in the GPU's work. Recording it waits for all that came before."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        _driver("Event", None)
        self._is_timed = enable_timing
        self._seconds: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Put it after the work so far."""
        synchronize()
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to another."""
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("elapsed_time: make both events with enable_timing=True")
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("elapsed_time: record both events first")
        return 1e3 * (end_event._seconds - self._seconds)

    def query(self) -> bool:
        """Whether the work before it is done, as it always is."""
        return True

    def synchronize(self) -> None:
        """Return at once, since `record` has waited."""

    def wait(self, stream: Stream | None = None) -> None:
        """Return at once, since `record` has waited."""


class Stream:
    """The one queue of work. Each `Stream` stands for it, so no two of them overlap."""

    device, cuda_stream = CUDA, 0

    def __init__(self, device: DeviceLike = None, priority: int = 0) -> None:
        _driver("Stream", device)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream)

    def __hash__(self) -> int:
        return self.cuda_stream

    def synchronize(self) -> None:
        """Wait for all work."""
        synchronize()

    def record_event(self, event: Event | None = None) -> Event:
        """Record this event or a new one, and return it."""
        (event := event or Event()).record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Return at once, since later work starts after earlier work anyway."""

    def wait_stream(self, stream: Stream) -> None:
        """Return at once, since later work starts after earlier work anyway."""


def current_stream(device: DeviceLike = None) -> Stream:
    """The one stream."""
    return Stream(device)


default_stream = current_stream


def stream(stream: Stream | None) -> contextlib.AbstractContextManager[None]:
    """A block whose work goes to this stream, as all work does."""
    return contextlib.nullcontext()
