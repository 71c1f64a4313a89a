"""Gathers, scatters and max pooling: the ops that go where an index says."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autobit.codegen.expression import NotLowered
from autobit.compiler.graph import (
    Call,
    Check,
    Move,
    Number,
    Ref,
    Statement,
    constant_table,
    temporary,
)
from autobit.compiler.lowering.products import windows_of
from autobit.compiler.lowering.table import Statements, apply, copy, fill, like, lowers
from autobit.core.layout import Array, Shape
from autobit.kernels.scatter import check_bounds
from autobit.kernels.sliding import Window
from autobit.ops.picking import INDEX, INDEX_PUT
from autobit.ops.pooling import LOCATE_MAXIMA, PICK, SPREAD

_INT64 = np.dtype(np.int64)
# Each tap is an operand of one unrolled formula.
_MOST_TAPS = 64


def _outside(index: Any, lowest: Any, size: Any) -> Any:
    return (index < lowest) | (index >= size)


def _private(ref: Ref, *, copied: bool) -> Statements:
    """Returns `ref` itself, or a copy of it with no bits."""
    if not copied:
        return ref
    yield from copy(plain := like(ref), ref)
    return plain


def _move(
    indexed: Ref, indices: Sequence[Ref], other: Ref, shape: Shape, **how: bool
) -> Statements:
    """Copy between `indexed[indices]` and `other`. The indices broadcast to `shape`."""
    if indexed.dtype == np.float16 or not math.prod(shape) or not indexed.size:
        raise NotLowered("an empty tensor" if indexed.dtype != np.float16 else "float16")
    count = len(indices)
    action = Move(indexed.shape[:count], indexed.strides[:count], **how)
    rest = indexed.arranged(range(count, len(indexed.shape))).broadcast_to(shape)
    source, target = other.broadcast_to(shape), rest
    if not action.scatters:
        source, target = target, source
    yield Statement(action, (source, *(x.broadcast_to(shape) for x in indices)), (target,))


def _checked_indices(call: Call, x: Ref, given: Sequence[Ref]) -> Statements:
    """Returns the indices, once they are known to be in range, with the dimensions of the tail."""
    indices, tail = [], [None] * (len(x.shape) - len(given))
    blame, wraps = call.params["blame"], call.params["wraps"]
    for index, size in zip(given, x.shape):
        limits = [Number.of(n, _INT64) for n in (-size if wraps else 0, size)]
        complain = functools.partial(check_bounds, size=size, blame=blame, wraps=wraps)
        action = Check(_outside, (_INT64,) * 3, complain)
        yield Statement(action, (index.broadcast_to(index.shape), *limits), ())
        index = yield from _private(index, copied=bool(index.bits) or index.buffer is x.buffer)
        indices.append(index.arranged([*range(len(index.shape)), *tail]))
    return indices


@lowers(INDEX)
def _index(call: Call) -> Statements:
    (x, *given), (out,) = call.operands, call.results
    indices = yield from _checked_indices(call, x, given)
    yield from _move(x, indices, out, out.shape, scatters=False)


@lowers(INDEX_PUT)
def _index_put(call: Call) -> Statements:
    (x, values, *given), (out,), ufunc = call.operands, call.results, call.params["accumulate"]
    if ufunc not in (None, np.add) or out.bits:
        raise NotLowered("a target with bits" if out.bits else f"accumulation by {ufunc.__name__}")
    indices = yield from _checked_indices(call, x, given)
    values = yield from _private(values, copied=values.buffer is out.buffer)
    if not call.in_place:
        yield from copy(out, x)
    shape = np.broadcast_shapes(*(index.shape for index in given)) + x.shape[len(given) :]
    yield from _move(out, indices, values, shape, scatters=True, adds=ufunc is np.add)


def _tap_indices(window: Window) -> Array:
    """(taps, positions...): what each tap reads, as an index in the plane; -1 in the padding."""
    rank = len(window.input)
    grid = np.indices(window.kernel + window.output, sparse=True)
    flat, inside = np.array(0), np.array(True)
    for dim, (size, _, stride, padding, dilation, _) in enumerate(zip(*window)):
        at = grid[dim] * dilation + grid[rank + dim] * stride - padding
        flat, inside = flat * size + at, inside & (at >= 0) & (at < size)
    table = np.where(inside, flat, -1).reshape(-1, *window.output)
    if (table.max(0) < 0).any() or math.prod(window.input) >= 2**31:
        raise NotLowered("a window that sees only padding, or a huge plane")
    return table.astype(np.int32)


def _first_maximum(*taps: Any) -> Any:
    values, indices = taps[: len(taps) // 2], taps[len(taps) // 2 :]
    best, where = values[0], indices[0]
    for value, index in zip(values[1:], indices[1:]):
        wins = (index >= 0) & ((value > best) | np.isnan(value) | (where < 0))
        best, where = np.where(wins, value, best), np.where(wins, index, where)
    return where


@lowers(LOCATE_MAXIMA)
def _locate_maxima(call: Call) -> Statements:
    window, rank = call.params["window"], len(call.params["window"].input)
    if window.taps > _MOST_TAPS:
        raise NotLowered(f"a window of over {_MOST_TAPS} elements")
    table = constant_table(_tap_indices(window))
    windows = yield from windows_of(call.operands[0], window)
    first = windows.arranged(range(2 + rank))
    values = [
        first._replace(offset=first.offset + int(np.dot(tap, windows.strides[2 + rank :])))
        for tap in np.ndindex(window.kernel)
    ]
    indices = [table.sliced(0, tap, 1) for tap in range(window.taps)]
    yield from apply(call.results[0], _first_maximum, values + indices)


def _pooled(planes: Ref, indices: Ref, other: Ref, **how: bool) -> Statements:
    """`_move`, for row-major planes and indices that count within each."""
    rank = len(planes.shape) - 2
    flat = planes._replace(
        shape=(math.prod(planes.shape[2:]), *planes.shape[:2], *(1,) * rank),
        strides=(planes.dtype.itemsize, *planes.strides[:2], *(0,) * rank),
    )
    return _move(flat, [indices], other, other.shape, **how)


@lowers(PICK)
def _pick(call: Call) -> Statements:
    (x, indices), (out,) = call.operands, call.results
    _tap_indices(call.params["window"])
    planes = temporary(x.shape, x.dtype)
    if x.strides[2:] == planes.strides[2:]:
        planes = x
    else:
        yield from copy(planes, x)
    yield from _pooled(planes, indices, out, scatters=False)


@lowers(SPREAD)
def _spread(call: Call) -> Statements:
    (y, indices), (out,) = call.operands, call.results
    _tap_indices(call.params["window"])
    yield from fill(out, 0)
    yield from _pooled(out, indices, y, scatters=True, adds=True)
