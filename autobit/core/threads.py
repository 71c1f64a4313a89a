"""How many threads an op may use."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from autobit.core.cgroups import quota_in_cores
from autobit.core.deferring import restart
from autobit.core.loading import in_turn, load_module
from autobit.core.shapes import as_int
from autobit.core.system import SYSTEM

_MOST = 1024


def _asked_by(variable: str) -> int | None:
    """A list has a count for each level of nesting, and ours is the outermost."""
    try:
        count = int(os.environ.get(variable, "").split(",")[0])
    except ValueError:
        return None
    return count if 1 <= count <= _MOST else None


def _useful_cores(speeds: Sequence[float]) -> int:
    """Threads get equal shares, so all go at the pace of the slowest core that is used."""
    totals = [count * speed for count, speed in enumerate(sorted(speeds, reverse=True), 1)]
    return totals.index(max(totals)) + 1


def _initial_count(speeds: Sequence[float]) -> int:
    asked = _asked_by("MKL_NUM_THREADS") or _asked_by("OMP_NUM_THREADS")
    return asked or min(_useful_cores(speeds), quota_in_cores() or _MOST)


def _openblas_count(cores: int) -> int:
    """What it starts with. It knows nothing of quotas, or of MKL's variable."""
    asked = map(_asked_by, ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS"))
    return min(next(filter(None, asked), _MOST), cores)


_speeds = SYSTEM.core_speeds()
_count = _initial_count(_speeds)
_blas_needs_telling = _count < _openblas_count(len(_speeds))
_told: set[str] = set()


class Blas(NamedTuple):
    """One BLAS library of the process. NumPy's wheel and SciPy's each bring their own."""

    path: str
    get_count: Callable[[], int | None]
    set_count: Callable[[int], object]


def _controls(library: Any) -> Blas:
    # From 3.8, threadpoolctl gives OpenBLAS to the first thread that sets it, and ignores the rest.
    # Through it we would be ignored, or have the user's own limits ignored.
    if library.internal_api == "openblas" and library.threading_layer != "openmp":
        for name in library.check_symbols:
            if "_get_num_threads" in name and hasattr(library.dynlib, name):
                getter, setter = (library.dynlib[x] for x in (name, name.replace("_get_", "_set_")))
                return Blas(library.filepath, getter, setter)
    return Blas(library.filepath, library.get_num_threads, library.set_num_threads)


def loaded_blas() -> list[Blas]:
    controller = load_module("threadpoolctl").ThreadpoolController
    # Its search can deadlock with a thread that is loading a library.
    return [_controls(x) for x in in_turn(controller).select(user_api="blas").lib_controllers]


def limit_new_blas() -> None:
    """Hold any BLAS that has been loaded since to the count, unless the user holds it lower."""
    for library in loaded_blas() if _blas_needs_telling else ():
        if library.path not in _told and (library.get_count() or 1) > _count:
            library.set_count(_count)
        _told.add(library.path)


def get_num_threads() -> int:
    """The most threads that one op uses.

    By default `MKL_NUM_THREADS`, `OMP_NUM_THREADS`, or one for each core that the process may use.
    Slow cores are left out where they would hold the fast ones back.
    """
    return _count


def set_num_threads(threads: int, /) -> None:
    """Limit the threads of generated loops, FFTs and the process's BLAS."""
    global _count, _blas_needs_telling
    count = as_int("set_num_threads", "the count", threads)
    if not 1 <= count <= _MOST:
        raise RuntimeError(f"set_num_threads: got {count}; pass a count from 1 to {_MOST}")
    if count != _count:
        restart()
    _count, _blas_needs_telling = count, True
    for library in loaded_blas():
        library.set_count(_count)
        _told.add(library.path)


limit_new_blas()
