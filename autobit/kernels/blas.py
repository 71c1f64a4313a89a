"""NumPy's matrix product, on one thread unless it is long.

BLAS shares out products of a few microseconds, and its threads wait for each other by spinning.
That gains nothing, and costs a time slice for each product once another process takes a core.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core import threads
from autobit.core.layout import Array, Layout
from autobit.core.loading import on_first_need

# In real multiply-adds. Up to the first, OpenBLAS keeps to one thread by itself.
NEVER_SHARED, WORTH_SHARING = 1 << 18, 1 << 25


@on_first_need
def _numpys_blas() -> Any:
    import threadpoolctl  # slow to import

    found = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
    # SciPy's wheel brings a second one.
    return max(found, key=lambda library: "numpy" in library.filepath, default=None)


def work_of(a: Array | Layout, b: Array | Layout) -> int:
    """The size of one product of the stack, weighed as OpenBLAS does in choosing threads."""
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    weight = (8 if a.dtype.kind == "c" else 1) * (32 if rows == 1 or columns == 1 else 1)
    return rows * depth * columns * weight


def product(a: Array, b: Array, out: Array | None = None) -> Array:
    """`np.matmul`, for operands of at least two dimensions."""
    is_middling = threads._count > 1 and NEVER_SHARED < work_of(a, b) < WORTH_SHARING
    library = _numpys_blas() if is_middling else None
    # A caller that finds one thread leaves it, so racing callers never restore the wrong count.
    if library is None or (count := library.get_num_threads() or 1) == 1:
        return np.matmul(a, b, out)
    try:
        library.set_num_threads(1)
        return np.matmul(a, b, out)
    finally:
        library.set_num_threads(count)
