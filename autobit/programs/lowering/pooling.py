"""Max pooling. A small window is one formula of all its taps; a large one is folded over."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autobit.ir.builders import Statements, apply, copy, fill, fold
from autobit.ir.scalar.expression import Complex, NotLowered
from autobit.ir.statements import Apply, Call, Ref, Statement, constant_table, temporary
from autobit.programs.lowering.indexed import move
from autobit.programs.lowering.products import windows_of
from autobit.targets.numpy.sliding import Window

_MOST_TAPS = 27
_NOWHERE = 2**31 - 1


@functools.lru_cache(maxsize=64)
def _tap_indices(window: Window) -> Ref:
    """(taps..., positions...): what each tap reads, as an index in the plane; -1 in the padding."""
    rank = len(window.input)
    grid = np.indices(window.kernel + window.output, sparse=True)
    flat, inside = np.array(0), np.array(True)
    for dim, (size, _, stride, padding, dilation, _) in enumerate(zip(*window)):
        at = grid[dim] * dilation + grid[rank + dim] * stride - padding
        flat, inside = flat * size + at, inside & (at >= 0) & (at < size)
    table = np.where(inside, flat, -1)
    if (table.max(tuple(range(rank))) < 0).any() or math.prod(window.input) >= _NOWHERE:
        raise NotLowered("a window that sees only padding, or a huge plane")
    return constant_table(table.astype(np.int32, order="C"))


def _indices_of(window: Window) -> Ref:
    """The same, arranged as `windows_of` arranges the values."""
    rank = len(window.input)
    return _tap_indices(window).arranged([None, None, *range(rank, 2 * rank), *range(rank)])


def _by_tap(windows: Ref) -> list[Ref]:
    first = len(windows.shape) // 2 + 1
    dims, taps = range(first, len(windows.shape)), np.ndindex(windows.shape[first:])
    return [windows.at(dims, tap).arranged(range(first)) for tap in taps]


def _by_pair(windows: Ref) -> list[Ref]:
    """`_by_tap`. Two taps that fill their row go as one complex number, to be moved together."""
    size, rank = windows.dtype.itemsize, len(windows.shape) // 2 - 1
    steps = windows.strides[-1], windows.strides[-1 - rank]
    fills_row = all(type(x) is int for x in steps) and steps == (size, 2 * size)
    if not (fills_row and windows.dtype.char in "fd" and windows.shape[-1] == 2):
        return _by_tap(windows)
    pairs = windows.with_size(len(windows.shape) - 1, 1)
    return _by_tap(pairs._replace(dtype=np.result_type(windows.dtype, np.complex64)))


def _unpaired(taps: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
    """The values, and their indices. A pair has two of those."""
    values = [x for x in taps if x.dtype.kind == "c"]
    if len(taps) == 3 * len(values):
        taps = [*(part for x in values for part in (x.real, x.imag)), *taps[len(values) :]]
    return taps[: len(taps) // 2], taps[len(taps) // 2 :]


def _winner(taps: Sequence[tuple[Any, Any]], is_padded: bool) -> tuple[Any, Any]:
    """The best (value, index), by halves, so that few comparisons wait for each other."""
    if len(taps) == 1:
        return taps[0]
    halves = taps[: len(taps) // 2], taps[len(taps) // 2 :]
    (best, where), (value, index) = (_winner(half, is_padded) for half in halves)
    wins = (value > best) | np.isnan(value)
    if is_padded:
        wins = (index >= 0) & (wins | (where < 0))
    return np.where(wins, value, best), np.where(wins, index, where)


def _first_maximum(*taps: Any) -> Any:
    return _winner([*zip(*_unpaired(taps))], False)[1]


def _first_maximum_inside(*taps: Any) -> Any:
    return _winner([*zip(*_unpaired(taps))], True)[1]


def _unless_padding(value: Any, index: Any) -> Any:
    lowest = -np.inf if value.dtype.kind == "f" else np.iinfo(value.dtype).min
    return np.where(index >= 0, value, lowest)


def _claim(value: Any, index: Any, best: Any) -> Any:
    """The least claim is that of the last NaN, or else of the first maximum."""
    return np.where(
        index < 0,
        _NOWHERE,
        np.where(np.isnan(value), ~index, np.where(value == best, index, _NOWHERE)),
    )


def _claimant(claim: Any) -> Any:
    return np.where(claim < 0, ~claim, claim)


def locate_maxima(call: Call) -> Statements:
    (x,), (out,), window = call.operands, call.results, call.params["window"]
    indices = _indices_of(window)
    windows = yield from windows_of(x, window)
    if window.taps <= _MOST_TAPS:
        table: Any = indices.buffer.fixed
        formula = _first_maximum_inside if table.min() < 0 else _first_maximum
        yield from apply(out, formula, _by_pair(windows) + _by_tap(indices))
        return
    shape = out.shape + (1,) * len(window.kernel)
    best, claim = temporary(shape, x.dtype), temporary(shape, indices.dtype)
    yield from fold(best, np.maximum, _unless_padding, [windows, indices], windows.shape)
    yield from fold(claim, np.minimum, _claim, [windows, indices, best], windows.shape)
    yield from apply(out, _claimant, [claim.arranged(range(len(out.shape)))])


def _pooled(planes: Ref, indices: Ref, other: Ref, **how: Any) -> Statements:
    """`move`, for row-major planes and indices that count within each."""
    rank = len(planes.shape) - 2
    flat = planes._replace(
        shape=(math.prod(planes.shape[2:]), *planes.shape[:2], *(1,) * rank),
        strides=(planes.dtype.itemsize, *planes.strides[:2], *(0,) * rank),
    )
    return move(flat, [indices], other, other.shape, **how)


def _tile_the_plane(window: Window) -> bool:
    """Whether the windows are small, lie inside the input, and do not overlap."""
    return window.taps <= _MOST_TAPS and all(
        not pad and (taps - 1) * gap < min(stride, size - (steps - 1) * stride)
        for size, taps, stride, pad, gap, steps in zip(*window)
    )


def _chosen(where: Any, *taps: Any) -> Any:
    values, indices = _unpaired(taps)
    chosen, where = values[0], where.astype(np.int32)
    for value, index in zip(values[1:], indices[1:]):
        chosen = np.where(where == index, value, chosen)
    return chosen


def pick(call: Call) -> Statements:
    (x, indices), (out,), window = call.operands, call.results, call.params["window"]
    taps = _indices_of(window)
    if _tile_the_plane(window):
        windows = yield from windows_of(x, window)
        yield from apply(out, _chosen, [indices, *_by_pair(windows), *_by_tap(taps)])
        return
    planes = temporary(x.shape, x.dtype)
    if x.strides[2:] == planes.strides[2:]:
        planes = x
    else:
        yield from copy(planes, x)
    yield from _pooled(planes, indices, out, scatters=False)


def _shares(y: Any, where: Any, *indices: Any) -> tuple[Any, ...]:
    return tuple(np.where(where.astype(np.int32) == index, y + 0, 0) for index in indices)


def _paired_shares(*operands: Any) -> tuple[Any, ...]:
    shares = _shares(*operands)
    return tuple(map(Complex, shares[::2], shares[1::2]))


def spread(call: Call) -> Statements:
    (y, indices), (out,), window = call.operands, call.results, call.params["window"]
    taps = _indices_of(window)
    yield from fill(out, 0)
    if _tile_the_plane(window) and y.size:
        targets = _by_pair((yield from windows_of(out, window)))
        inputs, outputs = (
            tuple(x.broadcast_to(y.shape) for x in side)
            for side in ([y, indices, *_by_tap(taps)], targets)
        )
        formula = _shares if targets[0].dtype == out.dtype else _paired_shares
        yield Statement(Apply(formula, tuple(x.dtype for x in inputs)), inputs, outputs)
    else:
        yield from _pooled(out, indices, y, scatters=True, combine=np.add)
