"""Running a function in several processes, all of which stop when one fails."""

from __future__ import annotations

import multiprocessing
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any

from autobit.core.system import SYSTEM

_SECONDS_TO_STOP = 30


class ProcessException(Exception):
    """The failure of the process with the rank `error_index`."""

    def __init__(self, msg: str, error_index: int, error_pid: int, *more: Any) -> None:
        super().__init__(msg, error_index, error_pid, *more)
        self.msg, self.error_index = msg, error_index
        self.pid = self.error_pid = error_pid

    def __str__(self) -> str:
        return self.msg


class ProcessRaisedException(ProcessException):
    """A process raised an exception, whose traceback is in the message."""


class ProcessExitedException(ProcessException):
    """A process exited with a code other than 0, or was ended by a signal."""

    def __init__(
        self,
        msg: str,
        error_index: int,
        error_pid: int,
        exit_code: int,
        signal_name: str | None = None,
    ) -> None:
        super().__init__(msg, error_index, error_pid, exit_code, signal_name)
        self.exit_code, self.signal_name = exit_code, signal_name


def _follow_parent(parent: Any) -> None:
    parent.join()
    SYSTEM.interrupt_main_thread()


def _run(fn: Callable[..., object], rank: int, args: Sequence[Any], report: Connection) -> None:
    parent = multiprocessing.parent_process()
    threading.Thread(target=_follow_parent, args=(parent,), daemon=True).start()
    try:
        fn(rank, *args)
    except KeyboardInterrupt:
        pass  # the parent has had it too, or is gone
    except Exception:
        report.send(traceback.format_exc())
        sys.exit(1)


class ProcessContext:
    """The processes that `spawn` has started."""

    def __init__(self, processes: list[Any], error_files: list[Connection]) -> None:
        self.processes = processes
        self.sentinels = {process.sentinel: rank for rank, process in enumerate(processes)}
        self._reports = dict(enumerate(error_files))

    def pids(self) -> list[int]:
        """The id of each."""
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Wait for one or more to end, and tell whether all have.

        If one has failed, the others are stopped after `grace_period` seconds, and this raises.
        """
        if not self.sentinels:
            return True
        # A long traceback fills its pipe, so that is read before its process ends.
        ready = wait([*self.sentinels, *self._reports.values()], timeout)
        for sentinel, rank in list(self.sentinels.items()):
            if sentinel not in ready and self._reports.get(rank) not in ready:
                continue
            process, trace = self.processes[rank], self._report_of(rank)
            if trace is None:
                if sentinel not in ready:
                    continue
                process.join()
                del self.sentinels[sentinel]
            if trace is not None or process.exitcode:
                self._stop(grace_period or 0)
                raise _failure(rank, process, trace)
        return not self.sentinels

    def _report_of(self, rank: int) -> str | None:
        if (pipe := self._reports.pop(rank, None)) is None:
            return None
        with pipe:
            try:
                return pipe.recv() if pipe.poll() else None
            except (EOFError, BrokenPipeError):
                return None

    def _stop(self, grace_period: float) -> None:
        for seconds, end in (grace_period, "terminate"), (_SECONDS_TO_STOP, "kill"):
            deadline = time.monotonic() + seconds
            for process in self.processes:
                process.join(max(0, deadline - time.monotonic()))
            for process in self.processes:
                getattr(process, end)()
        for process in self.processes:
            process.join()
        self.sentinels.clear()
        while self._reports:
            self._reports.popitem()[1].close()


SpawnContext = ProcessContext


def _failure(rank: int, process: Any, trace: str | None) -> ProcessException:
    if trace is not None:
        return ProcessRaisedException(f"spawn: process {rank} raised:\n{trace}", rank, process.pid)
    code = process.exitcode
    name = next((x.name for x in signal.Signals if x == -code), None)
    how = f"signal {name}" if name else f"exit code {code}"
    message = f"spawn: process {rank} terminated with {how}"
    return ProcessExitedException(message, rank, process.pid, code, name)


def start_processes(
    fn: Callable[..., object],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Call `fn(rank, *args)` in `nprocs` processes. If one fails, stop the others and raise.

    With `join=False` it returns at once, with a `ProcessContext` to join.
    """
    starter: Any = multiprocessing.get_context(start_method)
    processes, reports = [], []
    try:
        for rank in range(nprocs):
            ours, theirs = starter.Pipe(duplex=False)
            reports.append(ours)
            with theirs:
                process = starter.Process(target=_run, args=(fn, rank, args, theirs), daemon=daemon)
                process.start()
            processes.append(process)
    except BaseException:
        ProcessContext(processes, reports)._stop(0)
        raise
    context = ProcessContext(processes, reports)
    while join and not context.join():
        pass
    return None if join else context


spawn = start_processes
