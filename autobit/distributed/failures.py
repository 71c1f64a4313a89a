"""Ending the whole job when one rank fails. Left alone, the others would wait for it for ever."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from autobit.core.system import SYSTEM
from autobit.distributed.process_group import ProcessGroup

_SECONDS_TO_FORWARD_OUTPUT = 0.2


def _after_uncaught_exception(applies: Callable[[], bool], end_job: Callable[[], None]) -> None:
    report, pid = sys.excepthook, os.getpid()

    def report_and_end_job(*error: Any) -> None:
        try:
            report(*error)
        finally:
            if os.getpid() == pid and applies():
                for stream in sys.stdout, sys.stderr:
                    with contextlib.suppress(AttributeError, OSError, ValueError):
                        stream.flush()
                # The launcher drops the output that it has not yet read.
                time.sleep(_SECONDS_TO_FORWARD_OUTPUT)
                end_job()

    sys.excepthook = report_and_end_job


def watch_until(has_joined: Callable[[], bool]) -> None:
    """MPICH's launcher ignores the status of a rank that has not started MPI, but not a signal."""
    if os.environ.get("PMI_SIZE", "1") != "1":
        _after_uncaught_exception(lambda: not has_joined(), SYSTEM.kill_this_process)


def watch(mpi: Any, world: ProcessGroup) -> None:
    """Abort after an exception. Python tells no hook of `sys.exit`, so every exit is announced."""

    def leave() -> None:
        if os.getpid() == world._pid and not mpi.Is_finalized():
            try:
                world._leave()
            except BaseException as error:
                sys.excepthook(type(error), error, error.__traceback__)

    _after_uncaught_exception(lambda: not mpi.Is_finalized(), lambda: mpi.COMM_WORLD.Abort(1))
    atexit.register(leave)
