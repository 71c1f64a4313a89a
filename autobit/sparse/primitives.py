"""The two ops that run on SciPy. Their indices come from a `Pattern`, and so are in range."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autobit.core.layout import Array, Layout, Shape
from autobit.core.loading import on_first_need
from autobit.core.threads import limit_new_blas
from autobit.dispatch import Op
from autobit.tensor import Tensor


@on_first_need
def _loops() -> Any:
    """The loops behind SciPy's `@`. Making its matrix object takes longer than a small product."""
    from scipy import sparse

    return sparse._sparsetools


@on_first_need
def _solver() -> Any:
    from scipy import sparse

    linalg = sparse.linalg  # which loads it
    limit_new_blas()
    return lambda entries, size: linalg.splu(sparse.csc_array(entries, (size, size)))


def sampled(left: Tensor, right: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """`left @ right.T` at these places. Vectors count as columns."""
    products = left[rows] * right[columns]
    return products.sum(1, dtype=products.dtype) if products._layout.ndim > 1 else products


def _multiply(
    values: Array,
    dense: Array,
    rows: Array,
    columns: Array,
    starts: Array,
    within: Array,
    order: Array | None,
    *,
    height: int,
    by_rows: bool,
) -> Array:
    result = np.zeros((height, *dense.shape[1:]), dense.dtype)
    values = values if order is None else values.take(order)
    arrays = starts, within, values, dense.ravel(), result.ravel()
    loops, sizes = _loops(), (height, len(dense))
    if result.size == height:
        (loops.csr_matvec if by_rows else loops.csc_matvec)(*sizes, *arrays)
    elif result.size:
        (loops.csr_matvecs if by_rows else loops.csc_matvecs)(*sizes, dense.shape[1], *arrays)
    return result


def _dense_adjoint(
    grad: Tensor,
    values: Tensor,
    rows: Tensor,
    columns: Tensor,
    starts: Tensor,
    within: Tensor,
    order: Tensor | None,
    dense_shape: Shape,
    by_rows: bool,
) -> Tensor:
    """The arrays that compress a matrix by rows compress its transpose by columns."""
    arrays = columns, rows, starts, within, order
    return SPARSE_MM(values.conj(), grad, *arrays, height=dense_shape[0], by_rows=not by_rows)


def _product_layout(values: Layout, dense: Layout, *others: Any, height: int, **_: Any) -> Layout:
    return Layout.dense(dense.dtype, (height, *dense.shape[1:]))


SPARSE_MM: Op = Op(
    "sparse_mm",
    _multiply,
    [
        lambda grad, dense, rows, columns: sampled(grad, dense.conj(), rows, columns),
        _dense_adjoint,
        *[None] * 5,
    ],
    shape=_product_layout,
    can_fail=False,
    linear="each",
)


def _solve(values: Array, other: Array, rows: Array, columns: Array) -> Array:
    if not other.size:
        return other.copy()
    if not np.isfinite(values).all():
        return np.full(other.shape, np.nan, other.dtype)
    wide = np.promote_types(other.dtype, np.float64)  # SuperLU guards against no overflow
    try:
        factors = _solver()((values.astype(wide), (rows, columns)), len(other))
    except RuntimeError as error:
        raise RuntimeError(
            "spsolve: the matrix is singular; add to its diagonal, or use linalg.lstsq"
        ) from error
    return np.array(factors.solve(other.astype(wide)), other.dtype, order="C")


def _solve_adjoints(
    grad: Tensor, values: Tensor, rows: Tensor, columns: Tensor, out: Tensor, needs: Sequence[bool]
) -> list[Tensor | None]:
    of_other = SPARSE_SOLVE(values.conj(), grad, columns, rows)
    of_values = -sampled(of_other, out.conj(), rows, columns) if needs[0] else None
    return [of_values, of_other, None, None]


SPARSE_SOLVE: Op = Op(
    "sparse_solve",
    _solve,
    joint=_solve_adjoints,
    shape=lambda values, other, *indices: Layout.dense(other.dtype, other.shape),
)
