"""Sums and softmaxes over the entries of a sparse tensor."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from autobit.core import dtypes
from autobit.core.shapes import as_ints, wrap_dim
from autobit.ops.copies.joining import cat
from autobit.sparse.conversion import from_entries, in_layout, without_repeats
from autobit.sparse.fields import unsupported
from autobit.sparse.patterns import groups_of
from autobit.sparse.tensor import (
    HANDLERS,
    SparseTensor,
    handles,
    pattern_of,
    sparse_operand,
    summed_into,
    with_values,
)
from autobit.tensor import Tensor

Dims = int | Sequence[int] | None


@handles("sum")
def _sum(
    input: SparseTensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    listed = () if dim is None else as_ints("sum", (dim,))
    dims = [wrap_dim("sum", x, input.ndim) for x in listed] or list(range(input.ndim))
    if len(set(dims)) < len(dims):
        raise RuntimeError(f"sum: got the dimensions {list(listed)}; name each only once")
    widened = input.dtype if dtypes.is_inexact(input.dtype) else dtypes.int64
    input = sparse_operand("sum", input.to(dtype or widened))
    count, values = input.sparse_dim(), input._entries
    sparse, dense = [x for x in dims if x < count], [x - count + 1 for x in dims if x >= count]
    if len(sparse) == count and not keepdim:
        return values.sum([0, *dense], dtype=values.dtype)
    if dense:
        values = values.sum(dense, keepdim, dtype=values.dtype)
    places = pattern_of("sum", input).coordinates.copy()
    places[sparse] = 0
    shape = [1 if n in dims else x for n, x in enumerate(input.shape) if keepdim or n not in dims]
    places = places if keepdim else np.delete(places, sparse, 0)
    return from_entries(input._kind, places, values, tuple(shape))


def sum(input: Tensor, dim: Dims = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """The sum over these dimensions, or over all. It is dense if no sparse dimension is left."""
    return _sum(sparse_operand("sparse.sum", input), dim, dtype=dtype)


@handles("norm")
def native_norm(
    input: Tensor,
    p: float | str | None = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """The `p`-norm of all the elements of a sparse tensor."""
    input = sparse_operand("norm", input)
    dims = {wrap_dim("norm", x, input.ndim) for x in as_ints("norm", (() if dim is None else dim,))}
    if 0 < len(dims) < input.ndim:
        raise unsupported("norm", "only some dimensions of a sparse tensor")
    if not (p in ("fro", None) or (isinstance(p, (int, float)) and p >= 0)):
        raise unsupported("norm", f"p={p!r} for a sparse tensor")
    stored = without_repeats("norm", input)._entries.flatten()
    # The zero stands for all that is not stored, which may be everything.
    total: Tensor = cat([stored, stored.new_zeros(1)]).norm(p, dtype=dtype)
    return total.reshape([1] * input.ndim) if keepdim else total


def _normalized(op: str, input: Tensor, dim: int, dtype: dtypes.dtype | None) -> Tensor:
    input = sparse_operand(op, input if dtype is None else input.to(dtype))
    if not input.is_floating_point():
        raise RuntimeError(f"{op}: got {input.dtype}; convert the tensor with .float()")
    input, dim = in_layout(op, input, input._kind), wrap_dim(op, dim, input.ndim)
    pattern, values = pattern_of(op, input), input._entries
    if dim >= (count := input.sparse_dim()):
        result = getattr(values, op)(dim - count + 1)
    else:
        others = pattern.shape[:dim] + pattern.shape[dim + 1 :]
        _, first, lines = groups_of(np.delete(pattern.coordinates, dim, 0), others)
        index = lines.view(-1, *[1] * input.dense_dim()).expand_as(values)
        lowest = values.new_full((len(first), *values.shape[1:]), -math.inf)
        shifted = values - lowest.scatter_reduce(0, index, values.detach(), "amax")[lines]
        powers = shifted.exp()
        totals = summed_into(len(first), lines, powers)[lines]
        result = powers / totals if op == "softmax" else shifted - totals.log()
    normalized = with_values(input, result)
    normalized._coalesced = True
    return normalized


def softmax(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The softmax of the stored entries along a dimension. The others count as minus infinity."""
    return _normalized("softmax", input, dim, dtype)


def log_softmax(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The logarithm of `softmax`, at the stored entries."""
    return _normalized("log_softmax", input, dim, dtype)


HANDLERS["any"] = lambda input: without_repeats("any", input)._entries.any()
