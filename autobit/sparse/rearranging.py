"""Moving, picking and joining the entries of sparse tensors."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array, Shape
from autobit.core.shapes import as_ints, wrap_dim
from autobit.dispatch import read
from autobit.ops.copies.joining import cat
from autobit.sparse.conversion import from_entries, to_sparse
from autobit.sparse.fields import unsupported
from autobit.sparse.patterns import COO, CSC, CSR, constant, pairs
from autobit.sparse.tensor import (
    HANDLERS,
    SparseTensor,
    assemble,
    handles,
    pattern_of,
    with_values,
)
from autobit.tensor import Tensor


def _as_listed(places: Array, values: Tensor, shape: Sequence[int]) -> SparseTensor:
    return assemble(COO, [constant(places.copy())], values, tuple(shape))


def _resized(shape: Shape, dim: int, *sizes: int) -> Shape:
    return (*shape[:dim], *sizes, *shape[dim + 1 :])


@handles("permute")
def _permute(input: SparseTensor, *given: Any, dims: Sequence[int] | None = None) -> Tensor:
    count, listed = input.sparse_dim(), as_ints("permute", given if dims is None else (dims,))
    order = [wrap_dim("permute", x, input.ndim) for x in listed]
    if sorted(order) != list(range(input.ndim)):
        raise RuntimeError(
            f"permute: got {list(listed)}; name each of {input.ndim} dimensions once"
        )
    if max(order[:count]) >= count:
        raise unsupported("permute", "swapping a sparse dimension with a dense one")
    values, shape = input._entries, tuple([input._layout.shape[x] for x in order])
    if input.dense_dim():
        values = values.permute(0, *[x - count + 1 for x in order[count:]])
    if order[:count] == list(range(count)):
        return with_values(input, values)
    if input._kind is not COO:
        return assemble(CSC if input._kind is CSR else CSR, input._index_tensors, values, shape)
    places = pattern_of("permute", input).coordinates[order[:count]]
    return _as_listed(places, values.clone(), shape)


@handles("transpose swapaxes swapdims")
def _transpose(input: SparseTensor, dim0: int, dim1: int) -> Tensor:
    order = list(range(input.ndim))
    a, b = (wrap_dim("transpose", x, input.ndim) for x in (dim0, dim1))
    order[a], order[b] = b, a
    return _permute(input, order)


@handles("t")
def _t(input: SparseTensor) -> Tensor:
    if input.ndim > 2:
        raise RuntimeError(f"t: got {input.ndim} dimensions; pass at most 2, or use transpose")
    return _transpose(input, 0, -1)


def _positions(op: str, index: Array, size: int, least: int = 0) -> Array:
    if index.size and not least <= index.min() <= index.max() < size:
        raise IndexError(
            f"{op}: got indices from {index.min()} to {index.max()}, which is out of range for a "
            f"dimension of size {size}"
        )
    return np.where(index < 0, index + size, index)


def _picked(op: str, input: SparseTensor, dim: int, index: Array) -> SparseTensor:
    if dim >= (count := input.sparse_dim()):
        return with_values(input, input._entries.index_select(dim - count + 1, constant(index)))
    places, order = pattern_of(op, input).coordinates, np.argsort(index, kind="stable")
    entries, positions = pairs(places[dim], index[order])
    places = places[:, entries]
    places[dim] = order[positions]
    shape = _resized(input._layout.shape, dim, len(index))
    return from_entries(input._kind, places, input._entries[constant(entries)], shape)


@handles("index_select")
def _index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    op = "index_select"
    if not isinstance(input, SparseTensor) or isinstance(index, SparseTensor):
        raise unsupported(op, "a sparse index")
    if index.ndim > 1 or index.dtype not in (dtypes.int32, dtypes.int64):
        raise IndexError(
            f"{op}: got {index.dtype} of shape {list(index.shape)}; pass integers in 1-D"
        )
    size = input.shape[dim := wrap_dim(op, dim, input.ndim)]
    return _picked(op, input, dim, _positions(op, read(index, op).ravel(), size, -size))


@handles("select")
def _select(input: SparseTensor, dim: int, index: int) -> Tensor:
    size, count = input.shape[dim := wrap_dim("select", dim, input.ndim)], input.sparse_dim()
    (index,) = _positions("select", np.array([operator.index(index)]), size, -size).tolist()
    if dim >= count:
        return with_values(input, input._entries.select(dim - count + 1, index))
    places = pattern_of("select", input).coordinates
    (entries,) = np.nonzero(places[dim] == index)
    values = input._entries[constant(entries)]
    if count == 1:
        return values.sum(0, dtype=values.dtype)
    places = np.delete(places[:, entries], dim, 0)
    return from_entries(COO, places, values, _resized(input._layout.shape, dim))


@handles("narrow_copy")
def _narrow_copy(input: SparseTensor, dim: int, start: int, length: int) -> Tensor:
    size = input.shape[dim := wrap_dim("narrow_copy", dim, input.ndim)]
    if length < 0:
        raise RuntimeError(f"narrow_copy: got the length {length}; pass one from 0 up")
    index = np.arange(length) + (start + size if start < 0 else start)
    return _picked("narrow_copy", input, dim, _positions("narrow_copy", index, size))


@handles("__getitem__")
def _getitem(input: Tensor, key: Any) -> Tensor:
    """Integers, slices, and one vector of integers among slices."""
    items = list(key) if isinstance(key, tuple) else [key]
    if not isinstance(input, SparseTensor) or any(isinstance(x, SparseTensor) for x in items):
        raise unsupported("indexing", "a sparse index")
    for position in [n for n, x in enumerate(items) if x is ...][:1]:
        items[position : position + 1] = [slice(None)] * (input.ndim - len(items) + 1)
    if len(items) > input.ndim:
        raise IndexError(f"indexing: too many indices for a tensor of {input.ndim} dimensions")
    others, result, dim = sum(not isinstance(x, slice) for x in items), input, 0
    for position, item in enumerate(items):
        if not isinstance(result, SparseTensor):
            return result[tuple(items[position:])]
        size = result.shape[dim]
        if isinstance(item, slice):
            if item != slice(None):
                result = _picked("indexing", result, dim, np.arange(*item.indices(size)))
        else:
            index = read(item, "indexing") if isinstance(item, Tensor) else np.asarray(item)
            if index.dtype.kind != "i" or index.ndim > (others == 1):
                raise unsupported("indexing", f"a sparse tensor with the index {item!r}")
            if not index.ndim:
                result = _select(result, dim, int(index))  # type: ignore[assignment]
                continue
            result = _picked("indexing", result, dim, _positions("indexing", index, size, -size))
        dim += 1
    return result


@handles("unsqueeze")
def _unsqueeze(input: SparseTensor, dim: int) -> Tensor:
    dim, count = wrap_dim("unsqueeze", dim, input.ndim + 1), input.sparse_dim()
    if dim > count:
        return with_values(input, input._entries.unsqueeze(dim - count + 1))
    places = np.insert(pattern_of("unsqueeze", input).coordinates, dim, 0, 0)
    return _as_listed(places, input._entries, (*input.shape[:dim], 1, *input.shape[dim:]))


def _joined(op: str, tensors: Sequence[Any], dim: int) -> Tensor:
    if not all(isinstance(x, SparseTensor) for x in tensors):
        raise unsupported(op, "a sparse tensor beside dense ones")
    first = tensors[0]
    dim, count = wrap_dim(op, dim, first.ndim), first.sparse_dim()
    if len({(_resized(x._layout.shape, dim), x.ndim, x.sparse_dim()) for x in tensors}) > 1:
        raise RuntimeError(
            f"{op}: got the shapes {[list(x.shape) for x in tensors]}; all must agree but in "
            f"dimension {dim}, and in their number of sparse dimensions"
        )
    total, start, places, values = sum(x.shape[dim] for x in tensors), 0, [], []
    for x in tensors:
        places.append(pattern_of(op, x).coordinates.copy())
        values.append(x._entries)
        if dim < count:
            places[-1][dim] += start
        else:
            shape, along = x._entries.shape, dim - count + 1
            sizes = start, total - start - x.shape[dim]
            before, after = (x._entries.new_zeros(_resized(shape, along, n)) for n in sizes)
            values[-1] = cat([before, x._entries, after], along)
        start += x.shape[dim]
    shape = _resized(first._layout.shape, dim, total)
    return to_sparse(_as_listed(np.hstack(places), cat(values), shape), layout=first._kind)


def _stacked(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return _joined("stack", [x.unsqueeze(dim) for x in tensors], dim)


def _rows(tensors: Sequence[Tensor]) -> Tensor:
    return _joined("vstack", [x if x.ndim > 1 else x.unsqueeze(0) for x in tensors], 0)


HANDLERS.update(
    dict.fromkeys(
        ["cat", "concat", "concatenate"], lambda tensors, dim=0: _joined("cat", tensors, dim)
    ),
    H=lambda input: _t(input).conj(),
    T=lambda input: _permute(input, list(range(input.ndim))[::-1]),
    __iter__=lambda input: (_select(input, 0, n) for n in range(len(input))),
    adjoint=lambda input: input.mH,
    hstack=lambda tensors: _joined("hstack", tensors, min(tensors[0].ndim - 1, 1)),
    mH=lambda input: input.mT.conj(),
    mT=lambda input: _transpose(input, -2, -1),
    stack=_stacked,
    vstack=_rows,
)
