"""`profile`: a callback that keeps the events of a block."""

from __future__ import annotations

import enum
import json
import os
import socket
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, ClassVar, Self

from autobit.profiler.events import Event, Observer
from autobit.profiler.schedules import ProfilerAction
from autobit.profiler.tables import Averages, Events, Materialisation, materialisations_in
from autobit.profiler.traces import write_trace

_RECORDING = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)


class ProfilerActivity(enum.Enum):
    """What a profile may watch. autobit times only the CPU."""

    CPU = 0
    XPU = 1
    CUDA = 2


def supported_activities() -> set[ProfilerActivity]:
    """The CPU alone."""
    return {ProfilerActivity.CPU}


def kineto_available() -> bool:
    """True: that is how libraries ask whether `profile` has schedules and traces."""
    return True


def tensorboard_trace_handler(
    dir_name: str | os.PathLike[str], worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each trace to `dir_name`, named as TensorBoard expects."""

    def write(finished: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        worker = worker_name or f"{socket.gethostname()}_{os.getpid()}"
        name = f"{worker}.{time.time_ns()}.pt.trace.json{'.gz' * use_gzip}"
        finished.export_chrome_trace(os.path.join(dir_name, name))

    return write


def running_profiles() -> list[profile]:
    """Those that this thread has started and not stopped."""
    return [x for x in profile._running if x._thread is threading.current_thread()]


def _check_activities(activities: Iterable[ProfilerActivity]) -> None:
    given = list(activities)
    for activity in given:
        if not isinstance(activity, ProfilerActivity):
            raise TypeError(f"profile: an activity is {activity!r}; pass ProfilerActivity.CPU")
    if given and ProfilerActivity.CPU not in given:
        raise AssertionError(
            f"profile: activities is {given}, but autobit runs on the CPU only; "
            "add ProfilerActivity.CPU"
        )
    if len(set(given)) > 1:
        warnings.warn("profile: autobit runs on the CPU only, so only that is timed", stacklevel=3)


class profile:
    """A block that records this thread's ops, forward and backward. Compiled code runs eagerly.

    `record_shapes` and `with_stack` add those fields to each event. Bytes are always counted, so
    `profile_memory` changes nothing. With a `schedule`, call `step()` after each step of a loop;
    `on_trace_ready` gets the profile after each cycle, and `acc_events` keeps earlier cycles.
    """

    _running: ClassVar[list[profile]] = []

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[[profile], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        acc_events: bool = False,
    ) -> None:
        _check_activities(activities or ())
        if with_flops or with_modules:
            raise NotImplementedError(
                "profile: with_flops and with_modules are not supported; leave them out, and mark "
                "a module's calls with record_function"
            )
        self.step_num = 0
        self.schedule, self.on_trace_ready = schedule, on_trace_ready
        self._keeps_cycles = acc_events
        self._events: list[Event] = []
        self._metadata: dict[str, Any] = {}
        self._observer = Observer(self._events.append, record_shapes, with_stack)
        self._thread: threading.Thread | None = None  # set from start to stop
        self._action = ProfilerAction.NONE
        self._recording = ExitStack()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Begin, as entering the block does."""
        if self._thread is not None:
            raise RuntimeError("profile.start: it has started already; call stop() first")
        self._begin_step()
        self._thread = threading.current_thread()
        self._running.append(self)

    def stop(self) -> None:
        """End, as leaving the block does."""
        self._check_running("stop")
        self._thread = None
        self._running.remove(self)
        self._recording.close()
        self._end_cycle()

    def step(self) -> None:
        """Tell the schedule that a step of the loop has ended."""
        self._check_running("step")
        self.step_num += 1
        if self.schedule is not None:
            self._recording.close()
            if self._action is ProfilerAction.RECORD_AND_SAVE:
                self._end_cycle()
            self._begin_step()

    def _check_running(self, method: str) -> None:
        if self._thread is not threading.current_thread():
            raise RuntimeError(f"profile.{method}: it is not running in this thread; call start()")

    def _begin_step(self) -> None:
        action = self.schedule(self.step_num) if self.schedule else ProfilerAction.RECORD
        if action not in _RECORDING:
            self._end_cycle()
            return
        if self._action is ProfilerAction.NONE and not self._keeps_cycles:
            self._events.clear()
        self._recording.enter_context(self._observer.running())
        self._action = action
        if self.schedule is not None:
            self._observer.begin("ProfilerStep", "range").args = f"step {self.step_num}"

    def _end_cycle(self) -> None:
        recorded, self._action = self._action in _RECORDING, ProfilerAction.NONE
        if recorded and self.on_trace_ready is not None:
            self.on_trace_ready(self)

    def add_metadata(self, key: str, value: str) -> None:
        """Put a text at the top level of the traces."""
        self._metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        """The same for any value, given as JSON."""
        self._metadata[key] = json.loads(value)

    def events(self) -> Events:
        """Every finished `Event`, in the order in which they began."""
        ordered = sorted(self._events, key=lambda event: (event.start, event.depth))
        return Events(ordered)

    def key_averages(
        self, group_by_input_shape: bool = False, group_by_stack_n: int = 0
    ) -> Averages:
        """Sums by name and pass, and also by shapes or by the innermost lines of the stack."""
        return self.events().key_averages(group_by_input_shape, group_by_stack_n)

    def materialisations(self) -> list[Materialisation]:
        """The copies made for the sake of a bit, by line and op, the largest first."""
        return materialisations_in(self.events())

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write JSON for Perfetto or chrome://tracing, compressed if `path` ends in `.gz`."""
        write_trace(self.events(), path, **self._metadata)
