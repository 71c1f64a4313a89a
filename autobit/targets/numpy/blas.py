"""NumPy's matrix product, on one thread unless it is long.

BLAS shares out products of a few microseconds, and its threads wait for each other by spinning.
That gains nothing, and costs a time slice for each product once another process takes a core.
"""

from __future__ import annotations

import threading

import numpy as np

from autobit.core import threads
from autobit.core.layout import Array, Layout
from autobit.core.loading import on_first_need

# In real multiply-adds. Up to the first, OpenBLAS keeps to one thread by itself.
NEVER_SHARED, WORTH_SHARING = 1 << 18, 1 << 25


@on_first_need
def _numpys_blas() -> threads.Blas | None:
    return max(threads.loaded_blas(), key=lambda library: "numpy" in library.path, default=None)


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


def product(a: Array, b: Array, out: Array | None = None) -> Array:
    """`np.matmul`, for operands of at least two dimensions."""
    is_middling = threads._count > 1 and NEVER_SHARED < work_of(a, b) < WORTH_SHARING
    library = _numpys_blas() if is_middling and _has_blas_to_itself() else None
    if library is None or (count := library.get_count() or 1) == 1:
        return np.matmul(a, b, out)
    try:
        library.set_count(1)
        return np.matmul(a, b, out)
    finally:
        if library.get_count() == 1 and threads._count > 1:  # or a daemon has set a count since
            library.set_count(count)
