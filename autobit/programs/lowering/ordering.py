"""Sorting and searching in short rows, by counting the elements that come before each.

That is quadratic, but it has no branch and fills the vector lanes.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core.symbols import sample_of
from autobit.ir.builders import Statements, copy, eager_if, fold, positions
from autobit.ir.scalar.expression import NotLowered
from autobit.ir.statements import Call, Number, temporary
from autobit.programs.lowering.indexed import move
from autobit.targets.numpy.ordering import are_tied, is_partitioned, is_stable

_LONGEST_ROW, _ALWAYS_SHORT, _MOST_EDGES = 512, 128, 128
_PER_CALL, _PER_ELEMENT, _PER_SORTED_LEVEL = 150_000, 24, 5
_COUNT = np.dtype(np.int32)


def _precedes(x: Any, y: Any, wins_tie: Any) -> Any:
    """Whether `x` sorts before `y`, with NaN last."""
    is_less = (x < y) | (np.isnan(y) & ~np.isnan(x))
    is_greater = (y < x) | (np.isnan(x) & ~np.isnan(y))
    return is_less | (wins_tie & ~is_greater)


def _counts_if_before(x: Any, y: Any, first: Any, second: Any) -> Any:
    return _precedes(x, y, first < second).astype(_COUNT)


def _is_quicker(size: int, length: int, wanted: int) -> bool:
    """Than the eager kernel. Costs are in comparisons, of which a vector makes several at once."""
    given, (size, length, wanted) = length, map(sample_of, (size, length, wanted))
    sorted_part = wanted if is_partitioned(length, wanted + 1) else length
    each = _PER_ELEMENT + _PER_SORTED_LEVEL * sorted_part.bit_length() * sorted_part / length
    is_quicker = length <= _LONGEST_ROW and size * length <= _PER_CALL + size * each
    # The work grows with the square of the length, so a symbol may not go far beyond its sample.
    return is_quicker and given <= max(3 * length // 2, _ALWAYS_SHORT)


def first_in_order(call: Call) -> Statements:
    (x,), (out,), dim = call.operands, call.results, call.params["dim"]
    if not x.shape or not out.size or not _is_quicker(x.size, x.shape[dim], out.shape[dim]):
        raise NotLowered("no elements, or long rows")
    batch, length = [n for n in range(len(x.shape)) if n != dim], x.shape[dim]
    x, out = x.arranged([*batch, dim]), out.arranged([*batch, dim])
    rows, ranks = temporary(x.shape, x.dtype), temporary(x.shape, _COUNT)
    yield from copy(rows, x)
    # Each as (batch..., another element, this element).
    places, leading = positions(x.shape, (len(batch),)), range(len(batch))
    as_other, as_own = [*leading, len(batch), None], [*leading, None, len(batch)]
    values = [rows.arranged(as_other), rows.arranged(as_own)]
    inputs = values[:: -1 if call.params["descending"] else 1]
    inputs += [places.arranged(as_other), places.arranged(as_own)]
    yield from fold(ranks.arranged(as_own), np.add, _counts_if_before, inputs, (*x.shape, length))
    order, indices = temporary(x.shape, out.dtype), temporary(x.shape, out.dtype)
    yield from copy(indices, ranks)
    yield from move(
        order.arranged([len(batch), *leading, None]), [indices], places, x.shape, scatters=True
    )
    yield from copy(out, order.with_size(len(batch), out.shape[-1]))
    if not is_stable(call.params["ties"], length):
        ranked, pairs = temporary(x.shape, x.dtype), min(out.shape[-1], length - 1)
        yield from move(
            ranked.arranged([len(batch), *leading, None]), [indices], rows, x.shape, scatters=True
        )
        neighbours = [ranked.sliced(len(batch), start, pairs) for start in (0, 1)]
        yield from eager_if(are_tied, neighbours, call)


def bisect(call: Call) -> Statements:
    (edges, values), (out,) = call.operands, call.results
    if edges.shape[-1] > _MOST_EDGES or not values.shape:
        raise NotLowered(f"over {_MOST_EDGES} edges, or a single value")
    # Each as (batch..., edges, values).
    last, rank = len(values.shape) - 1, len(edges.shape)
    values, out = (x.arranged([*range(last), None, last]) for x in (values, out))
    edges = edges.arranged([*[None] * (last + 1 - rank), *range(rank), None])
    inputs = [edges, values, Number.of(call.params["right"], np.dtype(bool))]
    shape = (*values.shape[:-2], edges.shape[-2], values.shape[-1])
    yield from fold(out, np.add, _precedes, inputs, shape)
