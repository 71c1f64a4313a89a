"""Gathers and scatters: reads and writes along one dimension, at the places an index names."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from autobit.core import dtypes
from autobit.core.autocast import in_float32
from autobit.core.base import Number, TensorBase, layout_of
from autobit.core.deferring import deferrable
from autobit.core.layout import Shape
from autobit.core.modes import autocasting
from autobit.core.shapes import broadcast, wrap_dim
from autobit.ops.copies.writes import InPlace, Out, deliver, in_place
from autobit.ops.creation.options import as_constant
from autobit.ops.creation.ranges import ARANGE
from autobit.ops.indexing.primitives import (
    INDEX,
    INDEX_PUT,
    Indices,
    as_int64,
    as_result,
    as_values,
    from_front,
    pick,
    put_,
    to_front,
    with_ndim,
)
from autobit.ops.indexing.subscripts import broadcast_with_mask, check_same_dtype, coordinates
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.ops.views.dimensions import EXPAND, SLICE
from autobit.ops.views.reshaping import VIEW, reshaped

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "gather",
    "index_add",
    "index_copy",
    "index_fill",
    "index_select",
    "masked_scatter",
    "put",
    "scatter",
    "scatter_add",
    "take",
    "take_along_dim",
]

_REDUCTIONS = {None: None, "add": np.add, "multiply": np.multiply}


def _integers(op: str, index: Tensor) -> Tensor:
    if layout_of(op, index).size and index._dtype not in (dtypes.int64, dtypes.int32):
        raise RuntimeError(f"{op}: the index is {index._dtype}; convert it with .long()")
    return as_int64(index)


def index_vector(op: str, index: Tensor) -> Tensor:
    if layout_of(op, index).ndim > 1:
        raise IndexError(f"{op}: the index has shape {list(index.shape)}; pass a vector")
    return with_ndim(_integers(op, index), 1)


def _flat(input: Tensor) -> Tensor:
    return reshaped(input, (input._layout.size,))


def scalar_like(input: Tensor, result: Tensor) -> Tensor:
    """Undo the `with_ndim` that let a 0-dim tensor stand in as a vector."""
    return result if input._layout.ndim else VIEW(result, shape=())


def _updated(
    op: str,
    input: Tensor,
    dim: int,
    indices: Indices,
    values: Tensor,
    out: Out,
    *,
    accumulate: np.ufunc | None = None,
    wraps: bool = False,
    order: Shape | None = None,
) -> Tensor:
    """`input` with `values` put at `indices`, once `dim` has been moved to the front."""
    target = to_front(with_ndim(input, 1), (dim,))
    if isinstance(out, InPlace):
        put_(out.op, target, indices, values, accumulate=accumulate, wraps=wraps)
        return input
    result = INDEX_PUT(target, values, *indices, accumulate=accumulate, blame=op, wraps=wraps)
    return deliver(op, as_result(scalar_like(input, from_front(result, 1, dim)), order), out)


def _grid(index: Tensor, dim: int, shape: Shape) -> list[Tensor]:
    """An index for each dimension of `shape`: `index` at `dim`, and every position elsewhere."""
    device = index._layout.device
    grid = [
        with_ndim(ARANGE(0, 1, count=size, dtype=dtypes.int64, device=device), len(shape) - other)
        for other, size in enumerate(shape)
        if other != dim
    ]
    grid.insert(dim, index)
    return grid


def _check_covers(op: str, name: str, tensor: Tensor, index: Tensor, apart: int | None) -> None:
    have, need = tensor._layout.shape or (1,), index._layout.shape or (1,)
    too_small = any(h < n for dim, (h, n) in enumerate(zip(have, need)) if dim != apart)
    if len(have) != len(need) or too_small:
        exception = "" if apart is None else f", apart from dimension {apart}"
        raise RuntimeError(
            f"{op}: an index of shape {list(index.shape)} does not fit {name} of shape "
            f"{list(tensor.shape)}; give it the same number of dimensions and no larger sizes"
            + exception
        )


def _element_indices(op: str, input: Tensor, dim: int, index: Tensor) -> list[Tensor]:
    """The elements of `input` that the index of a gather or scatter names."""
    ndim = layout_of(op, input).ndim
    dim, index = wrap_dim(op, dim, ndim), _integers(op, index)
    if not index._layout.size:
        return [index] * (ndim or 1)
    _check_covers(op, "the input", input, index, dim)
    shape, steps, kept = index._layout.shape, index._layout.strides, index._layout.ndim
    # An index that is expanded over the last dimensions names whole rows, which move far faster.
    while (
        kept > dim + 1 and not steps[kept - 1] and shape[kept - 1] == input._layout.shape[kept - 1]
    ):
        kept -= 1
    if kept < len(shape):
        index = SLICE(index, key=(*[slice(None)] * kept, *[0] * (len(shape) - kept), ...))
    return _grid(index, dim, shape[:kept] or (1,))


@deferrable
@numpy_keywords
def gather(
    input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False, out: Out = None
) -> Tensor:
    """One element for each of `index`: with `dim=1`, `result[i, j] = input[i, index[i, j]]`."""
    if sparse_grad:
        raise NotImplementedError("gather: its gradient is always dense; leave sparse_grad out")
    indices = _element_indices("gather", input, dim, index)
    result = INDEX(with_ndim(input, 1), *indices, blame="gather", wraps=False)
    return deliver("gather", as_result(result), out)


def element_updates(
    op: str, input: Tensor, dim: int, index: Tensor, src: Tensor | Number
) -> tuple[Indices, Tensor]:
    """The places that a scatter writes to, and the part of `src` that goes there."""
    indices, shape = _element_indices(op, input, dim, index), index._layout.shape
    if isinstance(src, TensorBase):
        check_same_dtype(op, input, src)
        if not index._layout.size:
            src = VIEW(SLICE(_flat(src), key=(slice(0), ...)), shape=shape)
        elif src._layout.shape != shape:
            _check_covers(op, "src", src, index, None)
            src = reshaped(SLICE(with_ndim(src, 1), key=(*map(slice, shape or (1,)), ...)), shape)
    return indices, as_values(op, src, input._dtype)


@deferrable
@numpy_keywords
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | Number | None = None,
    *,
    value: Number | None = None,
    reduce: str | None = None,
    out: Out = None,
) -> Tensor:
    """The reverse of `gather`: with `dim=1`, `result[i, index[i, j]] = src[i, j]`, or a number.

    `reduce` is "add" or "multiply". Without it, the last write to a place wins.
    """
    source = value if src is None else src
    if isinstance(value, TensorBase) and src is None:
        source = as_constant("scatter", "value", value)
    if source is None or (src is not None and value is not None):
        raise TypeError("scatter: pass either a tensor as src or a number as value")
    if reduce not in _REDUCTIONS:
        raise RuntimeError(f'scatter: reduce is {reduce!r}; pass "add" or "multiply"')
    updates = element_updates("scatter", input, dim, index, source)
    return _updated("scatter", input, 0, *updates, out, accumulate=_REDUCTIONS[reduce])


@deferrable
@numpy_keywords
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor, *, out: Out = None) -> Tensor:
    """`scatter`, adding each element of `src` to its place."""
    layout_of("scatter_add", src)
    updates = element_updates("scatter_add", input, dim, index, src)
    return _updated("scatter_add", input, 0, *updates, out, accumulate=np.add)


@numpy_keywords
@deferrable
def index_select(input: Tensor, dim: int, index: Tensor, *, out: Out = None) -> Tensor:
    """The slices of one dimension at a vector of indices, as a copy."""
    op = "index_select"
    ndim = layout_of(op, input).ndim
    dim, index = wrap_dim(op, dim, ndim), index_vector(op, index)
    if ndim:
        return deliver(op, pick(op, input, dim, index), out)
    if index._layout.size != 1:
        raise RuntimeError(f"{op}: got {len(index)} indices for a 0-dim tensor; pass just one")
    return deliver(op, as_result(scalar_like(input, pick(op, _flat(input), 0, index))), out)


def source_slices(op: str, input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """`source` with `dim` in front, checked to hold one slice of `input` for each index."""
    check_same_dtype(op, input, source)
    shape, own = input._layout.shape, source._layout.shape or (1,)
    wanted = (*shape[:dim], index._layout.size, *shape[dim + 1 :])
    if own != wanted:
        miscounted = len(own) != len(wanted) or own[dim] != wanted[dim]
        raise (IndexError if miscounted and op == "index_copy" else RuntimeError)(
            f"{op}: the source has shape {list(source.shape)}; for {wanted[dim]} indices into "
            f"dimension {dim} of shape {list(shape)}, pass one of shape {list(wanted)}"
        )
    return to_front(source, (dim,))


@deferrable
@numpy_keywords
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1, out: Out = None
) -> Tensor:
    """`input` with `alpha` times each slice of `source` added to the slice that `index` names."""
    op = "index_add"
    dim, index = wrap_dim(op, dim, layout_of(op, input).ndim), index_vector(op, index)
    values = source_slices(op, input, dim, index, source)
    if alpha != 1:
        values = values * as_values(op, alpha, input._dtype)
    return _updated(op, input, dim, [index], values, out, accumulate=np.add)


@numpy_keywords
@deferrable
def index_copy(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, out: Out = None
) -> Tensor:
    """`input` with each slice of `source` in place of the slice that `index` names."""
    op = "index_copy"
    if autocasting and out is None and layout_of(op, input).dtype != layout_of(op, source).dtype:
        input, source = in_float32(input, source)
    dim, index = wrap_dim(op, dim, layout_of(op, input).ndim), index_vector(op, index)
    return _updated(op, input, dim, [index], source_slices(op, input, dim, index, source), out)


@numpy_keywords
@deferrable
def index_fill(
    input: Tensor, dim: int, index: Tensor, value: Tensor | Number, *, out: Out = None
) -> Tensor:
    """`input` with the slices that `index` names set to a number, or to a 0-dim tensor's value."""
    op = "index_fill"
    dim, index = wrap_dim(op, dim, layout_of(op, input).ndim), index_vector(op, index)
    values = as_values(op, value, input._dtype)
    if values._layout.ndim:
        raise RuntimeError(
            f"{op}: the value has shape {list(values.shape)}; pass a 0-dim one, or use index_copy"
        )
    return _updated(op, input, dim, [index], values, out, wraps=True, order=input._layout.order)


def take(input: Tensor, index: Tensor, *, out: Out = None) -> Tensor:
    """The elements at these positions of the flattened tensor, in the shape of `index`."""
    layout_of("take", input)
    result = INDEX(_flat(input), _integers("take", index), blame="take", wraps=True)
    return deliver("take", as_result(result), out)


def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """The reverse of `take`: a copy with `source` written, or added, at these flat positions."""
    shape, index = layout_of("put", input).shape, _integers("put", index)
    check_same_dtype("put", input, source)
    if source._layout.size != index._layout.size:
        raise IndexError(
            f"put: got {index._layout.size} indices and {source._layout.size} values; "
            "pass the same number of each"
        )
    operands, fold = map(_flat, (input, source, index)), np.add if accumulate else None
    return as_result(
        VIEW(INDEX_PUT(*operands, accumulate=fold, blame="put", wraps=True), shape=shape)
    )


@numpy_keywords
@deferrable
def take_along_dim(
    input: Tensor, indices: Tensor, dim: int | None = None, *, out: Out = None
) -> Tensor:
    """Like `gather`, but the other dimensions broadcast. Without `dim`, both are flattened."""
    op = "take_along_dim"
    shape, index = layout_of(op, input).shape, _integers(op, indices)
    if dim is None:
        return deliver(op, INDEX(_flat(input), _flat(index), blame=op, wraps=True), out)
    if index._layout.ndim != len(shape):
        raise RuntimeError(
            f"{op}: the input has shape {list(shape)} and the indices {list(index.shape)}; "
            "give them the same number of dimensions"
        )
    dim = wrap_dim(op, dim, len(shape))
    broadcast(op, [(*own[:dim], 1, *own[dim + 1 :]) for own in (shape, index._layout.shape)])
    result = INDEX(with_ndim(input, 1), *_grid(index, dim, shape or (1,)), blame=op, wraps=True)
    return deliver(op, as_result(result), out)


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor, *, out: Out = None) -> Tensor:
    """`input` with the first elements of `source`, in order, where `mask` is true."""
    op = "masked_scatter"
    shape = broadcast_with_mask(op, input, mask)
    check_same_dtype(op, input, source)
    if shape != input._layout.shape:
        if isinstance(out, InPlace):
            raise RuntimeError(
                f"{out.op}: a mask of shape {list(mask.shape)} does not broadcast to "
                f"{list(input.shape)}; use the out-of-place op"
            )
        input = EXPAND(input, shape=shape)
    indices = coordinates(EXPAND(mask, shape=shape), assumed=source._layout.size)
    count = indices[0]._layout.size
    if source._layout.size < count:
        raise RuntimeError(
            f"{op}: the mask selects {count} elements, but the source has {source._layout.size}; "
            "pass at least as many"
        )
    return _updated(op, input, 0, indices, SLICE(_flat(source), key=(slice(count), ...)), out)


class Methods:
    gather = gather
    index_add = index_add
    index_add_ = in_place(index_add)
    index_copy = index_copy
    index_copy_ = in_place(index_copy)
    index_fill = index_fill
    index_fill_ = in_place(index_fill)
    index_select = index_select
    masked_scatter = masked_scatter
    masked_scatter_ = in_place(masked_scatter)
    put = put
    put_ = in_place(put)
    scatter = scatter
    scatter_ = in_place(scatter)
    scatter_add = scatter_add
    scatter_add_ = in_place(scatter_add)
    take = take
    take_along_dim = take_along_dim
