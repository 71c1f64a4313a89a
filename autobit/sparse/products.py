"""Products with a sparse matrix, and solving with one."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.autocast import in_lower_precision
from autobit.core.base import Number, layout_of
from autobit.core.modes import autocasting
from autobit.ops.products.matmul import add_product, in_one_dtype, multiplied
from autobit.sparse.conversion import from_entries, in_layout, without_repeats
from autobit.sparse.fields import unsupported
from autobit.sparse.patterns import COO, Pattern, constant, pairs
from autobit.sparse.primitives import SPARSE_MM, SPARSE_SOLVE, sampled
from autobit.sparse.tensor import (
    HANDLERS,
    SparseTensor,
    handles,
    pattern_of,
    sparse_operand,
    with_values,
)
from autobit.tensor import Tensor

_EXTREMES = {"amax": "amax", "amin": "amin", "max": "amax", "min": "amin"}


def _mismatch(op: str, a: Tensor, b: Tensor, remedy: str) -> RuntimeError:
    return RuntimeError(
        f"{op}: shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied; {remedy}"
    )


def _applied(pattern: Pattern, values: Tensor, dense: Tensor, transposed: bool) -> Tensor:
    rows, columns = pattern.index[::-1] if transposed else pattern.index
    by_rows, *arrays = pattern.compressed
    params = {"height": pattern.shape[transposed], "by_rows": by_rows != transposed}
    return SPARSE_MM(values, dense, rows, columns, *arrays, **params)


def _times_dense(op: str, sparse: SparseTensor, dense: Tensor, transposed: bool = False) -> Tensor:
    """`sparse @ dense` or `sparse.mT @ dense`, for inner sizes that agree."""
    pattern, values, shape = pattern_of(op, sparse), sparse._entries, dense._layout.shape
    if autocasting:
        values, dense = in_lower_precision(values, dense)
    values, dense = in_one_dtype(op, values, dense)
    batch, height = pattern.shape[:-2], pattern.shape[transposed - 2]
    if len(shape) == 1 and batch:
        return _times_dense(op, sparse, dense[:, None], transposed).squeeze(-1)
    if batch:
        if np.broadcast_shapes(batch, shape[:-2]) != batch:
            raise unsupported(op, "a batch of sparse matrices that would be broadcast")
        stacked = dense.expand(*batch, *shape[-2:]).flatten(0, -2)
        product = _applied(pattern.block_diagonal, values, stacked, transposed)
        return product.view(*batch, height, shape[-1])
    if len(shape) <= 2:
        return _applied(pattern, values, dense, transposed)
    product = _applied(pattern, values, dense.movedim(-2, 0).flatten(1), transposed)
    return product.view(height, *shape[:-2], shape[-1]).movedim(0, -2).contiguous()


def _times_sparse(op: str, a: SparseTensor, b: SparseTensor) -> Tensor:
    if (a.ndim, b.ndim) != (2, 2):
        raise unsupported(op, "a product of two batches of sparse matrices")
    b = in_layout(op, b, COO)
    (rows, inner), (lines, columns) = (pattern_of(op, x).coordinates for x in (a, b))
    of_a, of_b = pairs(inner, lines)
    left, right = in_one_dtype(op, a._entries, b._entries)
    terms, places = left[constant(of_a)] * right[constant(of_b)], [rows[of_a], columns[of_b]]
    return from_entries(a._kind, np.stack(places), terms, (a.shape[0], b.shape[1]))


def _check_factors(op: str, a: Tensor, b: Tensor, ndims: tuple[int, int] | None) -> None:
    left, right = layout_of(op, a).shape, layout_of(op, b).shape
    for x in (a, b):
        if isinstance(x, SparseTensor) and (x.dense_dim() or x._layout.ndim < 2):
            raise unsupported(op, "a sparse vector, or a sparse tensor with dense dimensions,")
    if ndims and ((len(left), len(right)) != ndims or left[:-2] != right[:-2]):
        raise _mismatch(op, a, b, f"pass {ndims[0]} and {ndims[1]} dimensions, or use matmul")
    if not (left and right) or left[-1] != right[-min(len(right), 2)]:
        raise _mismatch(op, a, b, "the inner sizes must be equal")
    if any(m != n and 1 not in (m, n) for m, n in zip(left[-3::-1], right[-3::-1])):
        raise _mismatch(op, a, b, "the batch sizes must be equal")


def _product(op: str, ndims: tuple[int, int] | None, input: Tensor, mat2: Tensor) -> Tensor:
    _check_factors(op, input, mat2, ndims)
    if isinstance(input, SparseTensor):
        if isinstance(mat2, SparseTensor):
            return _times_sparse(op, input, mat2)
        return _times_dense(op, input, mat2)
    if not isinstance(mat2, SparseTensor):
        return multiplied(op, input, mat2, ndims)
    if input.ndim == 1:
        return _times_dense(op, mat2, input, True)
    return _times_dense(op, mat2, input.mT, True).mT.contiguous()


def _dense(x: Tensor) -> Tensor:
    return x.to_dense() if isinstance(x, SparseTensor) else x


HANDLERS.update(
    __rmatmul__=lambda input, other: _product("matmul", None, other, input),
    bmm=functools.partial(_product, "bmm", (3, 3)),
    matmul=lambda input, other: _product("matmul", None, input, other),
    mm=functools.partial(_product, "mm", (2, 2)),
    mv=lambda input, vec: _product("mv", (2, 1), input, vec),
)


def mm(sparse: Tensor, dense: Tensor, reduce: str = "sum") -> Tensor:
    """The product of two matrices, which is sparse if both are.

    With `reduce` as "mean", "amax" or "amin", that takes the place of the sum over a row's entries.
    """
    op = "sparse.mm"
    if reduce == "sum":
        return _product(op, (2, 2), sparse, dense)
    if reduce != "mean" and reduce not in _EXTREMES:
        raise RuntimeError(f"{op}: got reduce={reduce!r}; pass sum, mean, amax or amin")
    _check_factors(op, sparse, dense, (2, 2))
    if isinstance(dense, SparseTensor):
        raise unsupported(op, f"a sparse second factor with reduce={reduce!r}")
    pattern = pattern_of(op, sparse := sparse_operand(op, sparse))
    if reduce == "mean":
        counts = np.bincount(pattern.coordinates[0], minlength=pattern.shape[0])
        return _times_dense(op, sparse, dense) / constant(np.maximum(counts, 1)[:, None])
    (rows, columns), (values, dense) = pattern.index, in_one_dtype(op, sparse._entries, dense)
    terms = values[:, None] * dense[columns]
    blank, index = terms.new_zeros(len(sparse), dense.shape[1]), rows[:, None].expand_as(terms)
    return blank.scatter_reduce(0, index, terms, _EXTREMES[reduce], include_self=False)


def spmm(input: Tensor, mat2: Tensor) -> Tensor:
    """An older name of `mm`."""
    return input.mm(mat2)


def dsmm(input: Tensor, mat2: Tensor) -> Tensor:
    """An older name of `mm`."""
    return input.mm(mat2)


@handles("addmm")
def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`, which is sparse if all three are."""
    product = _product("addmm", (2, 2), mat1, mat2)
    if isinstance(input, SparseTensor) and isinstance(product, SparseTensor):
        return (input * beta).add(product, alpha=alpha) if beta else product * alpha
    return add_product("addmm", _dense(input), _dense(product), beta, alpha)


@handles("addmv")
def _addmv(input: Tensor, mat: Tensor, vec: Tensor, beta: Number = 1, alpha: Number = 1) -> Tensor:
    return add_product("addmv", _dense(input), _product("addmv", (2, 1), mat, vec), beta, alpha)


@handles("linear")
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = _dense(_product("linear", None, input, weight.t()))
    if bias is None:
        return product
    if autocasting:
        (bias,) = in_lower_precision(bias)
    return add_product("linear", _dense(bias), product, 1, 1)


def sampled_addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`, only at the entries of the sparse `input`."""
    op = "sampled_addmm"
    input = without_repeats(op, sparse_operand(op, input))
    if isinstance(mat1, SparseTensor) or isinstance(mat2, SparseTensor):
        raise unsupported(op, "a sparse factor")
    _check_factors(op, mat1, mat2, (2, 2))
    if input.dense_dim() or input.shape != (mat1.shape[0], mat2.shape[1]):
        raise _mismatch(op, mat1, mat2, f"the product must have the shape {list(input.shape)}")
    products = sampled(*in_one_dtype(op, mat1, mat2.t()), *pattern_of(op, input).index)
    return with_values(input, add_product(op, input._entries, products, beta, alpha))


def spsolve(input: Tensor, other: Tensor, *, left: bool = True) -> Tensor:
    """The dense `x` with `input @ x == other`; or with `x @ input == other`, if not `left`."""
    op = "spsolve"
    input, shape = sparse_operand(op, input), layout_of(op, other).shape
    if isinstance(other, SparseTensor):
        raise unsupported(op, "a sparse right-hand side")
    size: Any = shape[0 if left else -1] if len(shape) in (1, 2) else math.nan
    if input.dense_dim() or input.shape != (size, size):
        raise RuntimeError(
            f"{op}: got shapes {list(input.shape)} and {list(shape)}; pass a square matrix, and a "
            "vector or matrix of its size"
        )
    values, other = in_one_dtype(op, input._entries, other)
    if not dtypes.is_inexact(values.dtype):
        raise RuntimeError(f"{op}: got {values.dtype}; convert the tensors with .float()")
    rows, columns = pattern_of(op, input).index
    if left:
        return SPARSE_SOLVE(values, other, rows, columns)
    return SPARSE_SOLVE(values, other.t(), columns, rows).t()
