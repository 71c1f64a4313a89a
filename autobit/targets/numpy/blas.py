"""NumPy's matrix product, on one thread unless it is long; and SciPy's triangular solve.

BLAS shares out products of a few microseconds, and its threads wait for each other by spinning.
That gains nothing, and costs a time slice for each product once another process takes a core.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from autobit.core import libraries, threads
from autobit.core.forking import between_forks
from autobit.core.layout import Array, Layout
from autobit.core.loading import on_first_need

# In real multiply-adds. Up to the first, OpenBLAS keeps to one thread by itself.
NEVER_SHARED, WORTH_SHARING = 1 << 18, 1 << 25


@on_first_need
def _numpys_blas() -> threads.Blas | None:
    return max(threads.loaded_blas(), key=lambda library: "numpy" in library.path, default=None)


@on_first_need
def _scipys_blas() -> threads.Blas | None:
    """Other packages bring libraries with its name too, but not in its folder."""
    return max(threads.loaded_blas(), key=lambda x: "scipy.libs" in x.path, default=None)


def _has_blas_to_itself() -> bool:
    """Its count is the process's. A limit that another thread began while we had it lowered would
    be overridden, and would put our count back for good. Daemons, as of a notebook, only serve."""
    this = threading.get_ident()
    for thread in threading.enumerate():
        if not thread.daemon and thread.ident != this:
            return False
    return this == threading.main_thread().ident


def work_of(a: Array | Layout, b: Array | Layout) -> int:
    """The size of one product of the stack, weighed as OpenBLAS does in choosing threads."""
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    weight = (8 if a.dtype.kind == "c" else 1) * (32 if rows == 1 or columns == 1 else 1)
    return rows * depth * columns * weight


@between_forks
def _matmul(a: Array, b: Array, out: Array | None) -> Array:
    return np.matmul(a, b, out)


def product(a: Array, b: Array, out: Array | None = None) -> Array:
    """`np.matmul`, for operands of at least two dimensions."""
    if (work := work_of(a, b)) <= NEVER_SHARED:
        return np.matmul(a, b, out)
    if threads._count > 1 and work < WORTH_SHARING:
        return _on_one_thread(_numpys_blas, _matmul, a, b, out)
    return _matmul(a, b, out)


def substitute(a: Array, x: Array, upper: bool, unit: bool) -> None:
    """Make `x` into `inv(a) @ x`, from one triangle of a matrix. The rows of `x` are dense."""
    routine = libraries.scipy_linalg().get_blas_funcs("trsm", dtype=x.dtype)
    # To Fortran these are the transposes, so it solves from the right.
    flags = True, upper, False, unit, True
    solved = _on_one_thread(_scipys_blas, routine, 1, a.T, x.T, *flags)
    if not np.may_share_memory(solved, x):
        x[...] = solved.T


def _on_one_thread(
    find: Callable[[], threads.Blas | None], function: Callable[..., Array], *args: Any
) -> Array:
    library = find() if threads._count > 1 and _has_blas_to_itself() else None
    if library is None or (count := library.get_count() or 1) == 1:
        return function(*args)
    try:
        library.set_count(1)
        return function(*args)
    finally:
        if library.get_count() == 1 and threads._count > 1:  # or a daemon has set a count since
            library.set_count(count)
