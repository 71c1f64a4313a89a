"""Reads and writes at int64 indices, which broadcast together and index the leading dimensions."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autobit.core.dtypes import compute_type
from autobit.core.layout import Array, Layout, Shape, allocate
from autobit.core.loading import on_first_need
from autobit.core.shapes import broadcast
from autobit.targets.numpy.plans import MOST_WITHOUT_NUMBA, repays_compiling, waits_once


class OutOfBoundsError(IndexError, RuntimeError):
    """A bad index. PyTorch raises either type, depending on the op and even on the shapes."""


@on_first_need
def _loops() -> Any:
    from autobit.targets.numpy import scatter_loops  # loads Numba

    return scatter_loops


def check_bounds(index: Array, *, size: int, blame: str, wraps: bool) -> None:
    """Refuse an int64 index that lies outside a dimension of this size."""
    # Read as unsigned, a negative index is huge, so one pass clears the usual case.
    if not index.size or np.maximum.reduce(index.view(np.uint64), None) < size:
        return
    lowest = -size if wraps else 0
    for extreme in (index.max(), index.min()):
        if not lowest <= extreme < size:
            remedy = f"pass one in [{lowest}, {size - 1}]" if size else "it has no elements"
            raise OutOfBoundsError(
                f"{blame}: index {extreme} is out of bounds for a dimension with size {size}; "
                + remedy
            )


@functools.lru_cache(maxsize=1024)
def _order_of_taken(x: Layout, *ndims: int) -> tuple[Shape | None, bool]:
    """The memory order of `x` at indices with these dimensions, and whether that is its own.

    A dense `x` keeps its own at one vector. Otherwise the indices' dimensions are outermost.
    """
    order, count, ndim = x.order, len(ndims), max(ndims)
    if order is None:
        return None, False
    # An operand with bits reaches the kernel as a dense copy.
    if count == ndim == 1 and (x.bits or x.is_dense_in(order)):
        return order, True
    return (*range(ndim), *[dim - count + ndim for dim in order if dim >= count]), False


def _places(x: Layout, indices: Sequence[Layout], blame: str) -> Shape:
    """The shape of `x[indices]`."""
    if any(index.size and not size for index, size in zip(indices, x.shape)):
        raise OutOfBoundsError(
            f"{blame}: every index is out of bounds for a dimension with size 0; it has no elements"
        )
    return broadcast(blame, [index.shape for index in indices]) + x.shape[len(indices) :]


def take_layout(x: Layout, *indices: Layout, blame: str, wraps: bool) -> Layout:
    order, _ = _order_of_taken(x, *[index.ndim for index in indices])
    return Layout.dense(x.dtype, _places(x, indices, blame), order)


def put_layout(x: Layout, values: Layout, *indices: Layout, blame: str, **params: Any) -> Layout:
    broadcast(blame, (values.shape, _places(x, indices, blame)))
    return Layout.dense(x.dtype, x.shape, x.order)


def take(x: Array, *indices: Array, blame: str, wraps: bool) -> Array:
    """`x[indices]`. Negative indices count from the end if it `wraps`, and are refused if not."""
    for index, size in zip(indices, x.shape):
        check_bounds(index, size=size, blame=blame, wraps=wraps)
    if len(indices) > 1:
        taken = x[indices]
        if taken.flags.c_contiguous and (x.ndim - len(indices) < 2 or x.flags.c_contiguous):
            return taken
        order, _ = _order_of_taken(Layout.of(x), *[index.ndim for index in indices])
        return _in_order(taken, order)
    # `ndarray.take` is the quickest, but it would first copy an array that is not row-major.
    (index,) = indices
    if x.flags.c_contiguous:
        return x.take(index, 0)
    order, is_own = _order_of_taken(Layout.of(x), index.ndim)
    if order is None or not is_own:
        return _in_order(x[index], order)
    return x.transpose(order).take(index, order.index(0)).transpose(np.argsort(order))


def _in_order(taken: Array, order: Shape | None) -> Array:
    """NumPy follows the strides of the indices too, and those of dimensions that are expanded."""
    if (taken if order is None else taken.transpose(order)).flags.c_contiguous:
        return taken
    ordered = allocate(taken.shape, taken.dtype, order)
    ordered[...] = taken
    return ordered


def put(
    x: Array,
    values: Array,
    *indices: Array,
    accumulate: np.ufunc | None,
    blame: str,
    wraps: bool,
) -> None:
    """`x[indices] = values`, or fold the values into `x` with a ufunc.

    The writes happen in the row-major order of the indices, so the last of several wins.
    """
    for index, size in zip(indices, x.shape):
        check_bounds(index, size=size, blame=blame, wraps=wraps)
    if len(indices) > 1:
        indices = tuple(np.broadcast_arrays(*indices))
    places, tail = indices[0].shape, x.shape[len(indices) :]
    if values.shape != places + tail:
        values = np.broadcast_to(values, places + tail)
    if not values.size:
        return
    # NumPy walks indices of several dimensions in an order of its own.
    indices, values = tuple([index.ravel() for index in indices]), values.reshape(-1, *tail)
    if accumulate is None:
        x[indices] = values
    else:
        _accumulate(accumulate, x, indices, values)


def _accumulate(ufunc: np.ufunc, x: Array, indices: tuple[Array, ...], values: Array) -> None:
    # A float16 total would stop growing at 2048 times its terms.
    dtype = compute_type(x.dtype)
    total, width = np.ascontiguousarray(x, dtype), math.prod(values.shape[1:])
    rows = np.ravel_multi_index(indices, x.shape[: len(indices)], mode="wrap")
    values = np.require(values, dtype, ("C", "W")).reshape(-1, width)
    if (
        ufunc is np.add
        and width > 1
        and repays_compiling(values.shape)
        and not waits_once(values.shape, MOST_WITHOUT_NUMBA)
    ):
        _loops().add_rows(total.reshape(-1, width), rows, values)
    else:
        # `ufunc.at` is quick on vectors only.
        places = rows if width == 1 else (rows[:, None] * width + np.arange(width)).ravel()
        ufunc.at(total.reshape(-1), places, values.reshape(-1))
    if total is not x:
        x[...] = total
