"""The shape rules of the kernels in `targets/numpy/lapack.py`. Every result is row-major."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core.layout import Layout, Shape
from autobit.core.shapes import broadcast
from autobit.ops.shape_rules import indices_of, row_major

Layouts = tuple[Layout, ...]

_LAPACK_INT = np.dtype(np.int32)


def _each(a: Layout, *sizes: int, dtype: np.dtype[Any] | None = None) -> Layout:
    """A number, a vector or a matrix for each matrix of `a`."""
    return Layout.dense(a.dtype if dtype is None else dtype, a.shape[:-2] + sizes)


def _real(a: Layout) -> np.dtype[Any]:
    return np.finfo(a.dtype).dtype


def _info(a: Layout) -> Layout:
    return _each(a, dtype=_LAPACK_INT)


def _left_out(dtype: np.dtype[Any]) -> Layout:
    return Layout.dense(dtype, (0,))


def _solution_shape(a: Layout, b: Layout) -> Shape:
    return broadcast("linalg.solve", (a.shape[:-2], b.shape[:-2])) + b.shape[-2:]


def solve(a: Layout, b: Layout, **params: Any) -> Layouts:
    return Layout.dense(np.promote_types(a.dtype, b.dtype), _solution_shape(a, b)), _info(a)


def solve_triangular(a: Layout, b: Layout, **params: Any) -> Layout:
    return Layout.dense(b.dtype, _solution_shape(a, b))


def cholesky(a: Layout, **params: Any) -> Layouts:
    return row_major(a), _info(a)


def pivoted_factors(a: Layout, **params: Any) -> Layouts:
    return row_major(a), _each(a, min(a.shape[-2:]), dtype=_LAPACK_INT), _info(a)


def row_order(pivots: Layout, *, size: int, **params: Any) -> Layout:
    return indices_of((*pivots.shape[:-1], size))


def ldl_solve(factors: Layout, pivots: Layout, b: Layout, **params: Any) -> Layout:
    return row_major(b)


def det(a: Layout) -> Layout:
    return _each(a)


def slogdet(a: Layout) -> Layouts:
    return _each(a), _each(a, dtype=_real(a))


def cofactors_slope(a: Layout, direction: Layout) -> Layout:
    return Layout.dense(a.dtype, _solution_shape(a, direction))


def qr(a: Layout, *, complete: bool) -> Layouts:
    rows, columns = a.shape[-2:]
    inner = rows if complete else min(rows, columns)
    return _each(a, rows, inner), _each(a, inner, columns)


def reflectors(a: Layout) -> Layouts:
    return row_major(a), _each(a, min(a.shape[-2:]))


def eigh(a: Layout, *, vectors: bool, **params: Any) -> Layouts:
    return _each(a, a.shape[-1], dtype=_real(a)), row_major(a) if vectors else _left_out(a.dtype)


def eig(a: Layout, *, vectors: bool, **params: Any) -> Layouts:
    dtype = np.promote_types(a.dtype, np.complex64)
    basis = Layout.dense(dtype, a.shape) if vectors else _left_out(dtype)
    return _each(a, a.shape[-1], dtype=dtype), basis


def svd(a: Layout, *, vectors: bool, full: bool, **params: Any) -> Layouts:
    (rows, columns), rank = a.shape[-2:], min(a.shape[-2:])
    values = _each(a, rank, dtype=_real(a))
    if not vectors:
        return _left_out(a.dtype), values, _left_out(a.dtype)
    left, right = (rows, columns) if full else (rank, rank)
    return _each(a, rows, left), values, _each(a, right, columns)
