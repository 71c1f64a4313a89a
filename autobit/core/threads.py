"""How many threads an op may use."""

from __future__ import annotations

import os

from autobit.core.loading import load_module
from autobit.core.shapes import as_int


def _initial_count() -> int:
    chosen = os.environ.get("OMP_NUM_THREADS", "")
    if chosen.isdecimal() and int(chosen) > 0:
        return int(chosen)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_count = _initial_count()


def get_num_threads() -> int:
    """The most threads that one op uses: by default `OMP_NUM_THREADS`, or one for each core."""
    return _count


def set_num_threads(threads: int, /) -> None:
    """Limit the threads of generated loops, FFTs and the process's BLAS."""
    global _count
    count = as_int("set_num_threads", "the count", threads)
    if not 1 <= count <= 1024:
        raise RuntimeError(f"set_num_threads: got {count}; pass a count from 1 to 1024")
    _count = count
    load_module("threadpoolctl").threadpool_limits(count, user_api="blas")
