"""Gathers and scatters: the ops that go where an index says."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autobit.core.dtypes import is_narrow
from autobit.core.layout import Shape
from autobit.ir.builders import (
    Statements,
    apply,
    check,
    common_shape,
    copy,
    fill,
    in_compute_type,
    like,
    number_ref,
    positions,
)
from autobit.ir.scalar.expression import NotLowered, identity
from autobit.ir.statements import (
    Apply,
    Buffer,
    Call,
    Check,
    IndexedCopy,
    Number,
    Ref,
    Statement,
    constant_table,
    temporary,
)
from autobit.ops.indexing.scatter_reductions import INDEX_EXTREME
from autobit.targets.numpy.scatter import check_bounds

_INT64 = np.dtype(np.int64)
# Each is a statement of its own.
_MOST_STRETCHES = 16
_MOST_POSITIONS = 1 << 30


def _outside(index: Any, lowest: Any, size: Any) -> Any:
    return (index < lowest) | (index >= size)


def _private(ref: Ref, *, copied: bool) -> Statements:
    """Returns `ref` itself, or a copy of it with no bits."""
    if not copied:
        return ref
    yield from copy(plain := like(ref), ref)
    return plain


def move(indexed: Ref, indices: Sequence[Ref], other: Ref, shape: Shape, **how: Any) -> Statements:
    """Copy between `indexed[indices]` and `other`. The indices broadcast to `shape`."""
    if not math.prod(shape) or not indexed.size:
        raise NotLowered("an empty tensor")
    count = len(indices)
    action = IndexedCopy(indexed.shape[:count], indexed.strides[:count], **how)
    rest = indexed.arranged(range(count, len(indexed.shape))).broadcast_to(shape)
    source, target = other.broadcast_to(shape), rest
    if not action.scatters:
        source, target = target, source
    yield Statement(action, (source, *(x.broadcast_to(shape) for x in indices)), (target,))


def _checked_indices(call: Call, x: Ref, given: Sequence[Ref]) -> Statements:
    """Returns the indices, once they are known to be in range, with the dimensions of the tail."""
    indices, tail = [], [None] * (len(x.shape) - len(given))
    blame, wraps = call.params["blame"], call.params.get("wraps", False)
    for index, size in zip(given, x.shape):
        limits = [number_ref(n, _INT64) for n in (-size if wraps else 0, size)]
        params = {"size": size, "blame": blame, "wraps": wraps}
        yield from check(_outside, [index, *limits], check_bounds, [index], params)
        index = yield from _private(index, copied=bool(index.bits) or index.buffer is x.buffer)
        indices.append(index.arranged([*range(len(index.shape)), *tail]))
    return indices


def _stepped(position: Any, start: Any, step: Any) -> Any:
    return position * step + start


def arange(call: Call) -> Statements:
    """For a count that is a formula. The recorder makes a table of any other."""
    (out,), (start, step) = call.results, call.operands
    if not (isinstance(start, int) and isinstance(step, int) and 0 < out.size <= _MOST_POSITIONS):
        raise NotLowered("a range that is empty, very long or not of integers")
    counted = positions(out.shape, (0,))
    if type(start) is type(step) is int and (start, step) == (0, 1) and out.dtype == _INT64:
        return copy(out, counted)
    numbers = [number_ref(x, _INT64) for x in (start, step)]
    return apply(out, _stepped, [counted, *numbers], [_INT64] * 3)


def _count_above(statement: Statement) -> Any:
    """If it fills a buffer with known indices, none negative: a count that they are all below."""
    action, inputs, outputs = statement
    if type(action) is not Apply or action.formula is not identity:
        return None
    (source,), (out,) = inputs, outputs
    if type(source) is not Ref or source.bits or out.bits:
        return None
    if source.dtype.kind != "i" or out.dtype != _INT64:
        return None
    table: Any = source.buffer.fixed
    if source.buffer.is_table and statement.overwrites and table.dtype == source.dtype:
        return int(table.max()) + 1 if table.min() >= 0 else None
    return source.buffer.formula if source.buffer.layout.ndim and statement.overwrites else None


def without_needless_checks(statements: Sequence[Statement]) -> list[Statement]:
    """A gather's other indices only count along their dimensions, and so cannot be out of range.

    Nor can those of a backward pass, which the forward pass has checked.
    """
    counts: dict[Buffer, Any] = {}
    passed: dict[Buffer, set[Any]] = {}
    kept = []
    for statement in statements:
        if type(statement.action) is Check and statement.action.formula is _outside:
            (index,), params = statement.action.arguments, statement.action.params
            room = params["size"] - counts[index.buffer] if index.buffer in counts else None
            if type(room) is int and room >= 0 and index.dtype == _INT64 and not index.bits:
                continue
            elements = index.size if index.layout.is_contiguous else index.layout
            test = index.offset, elements, index.dtype, index.bits, params["size"], params["wraps"]
            if test in passed.setdefault(index.buffer, set()):
                continue
            passed[index.buffer].add(test)
        for buffer in statement.writes if counts or passed else ():
            counts.pop(buffer, None)
            passed.pop(buffer, None)
        if (count := _count_above(statement)) is not None:
            counts[statement.outputs[0].buffer] = count
        kept.append(statement)
    return kept


def flip(call: Call) -> Statements:
    (x,), (out,), dims = call.operands, call.results, call.params["dims"]
    for dim in dims:
        x = x.sliced(dim, x.shape[dim] - 1, x.shape[dim], -1)
    return copy(out, x)


def index(call: Call) -> Statements:
    (x, *given), (out,) = call.operands, call.results
    indices = yield from _checked_indices(call, x, given)
    yield from move(x, indices, out, out.shape, scatters=False)


def index_put(call: Call) -> Statements:
    (x, values, *given), (out,), params = call.operands, call.results, call.params
    ufunc = params["fold" if call.op is INDEX_EXTREME else "accumulate"]
    if ufunc and is_narrow(x.dtype):
        return (yield from in_compute_type(index_put, call))
    if out.bits:
        raise NotLowered("a target with bits")
    indices = yield from _checked_indices(call, x, given)
    values = yield from _private(values, copied=values.buffer is out.buffer)
    if not call.in_place:
        yield from copy(out, x)
    shape = common_shape(given) + x.shape[len(given) :]
    if not params.get("include_self", True):
        yield from move(out, indices, values, shape, scatters=True)
    yield from move(out, indices, values, shape, scatters=True, combine=ufunc)


def from_window(call: Call) -> Statements:
    (x,), (out,) = call.operands, call.results
    window, offset, whole = (call.params[name] for name in ("window", "offset", "whole"))
    size = x.dtype.itemsize
    if whole.dtype != x.dtype or offset % size or not x.size:
        raise NotLowered("no elements, or a window of another dtype")
    memory = temporary((whole.span // size,), x.dtype)
    target = Ref(memory.buffer, offset, window.dtype, window.shape, window.strides)
    x = x._replace(bits=x.bits ^ window.bits)
    yield from fill(memory, 0)
    # For each index of the `fixed` dimensions, the others do not overlap.
    fixed: list[int] = []
    reach = size
    for dim in sorted(range(len(x.shape)), key=lambda n: (target.strides[n], -x.shape[n])):
        if target.strides[dim] < reach:
            fixed.append(dim)
        else:
            reach += (x.shape[dim] - 1) * target.strides[dim]
    rest, counts = [n for n in range(len(x.shape)) if n not in fixed], [x.shape[n] for n in fixed]
    if math.prod(counts) > _MOST_STRETCHES:
        slots = constant_table((window.offsets() + offset) // size)
        yield from move(memory, [slots], x, x.shape, scatters=True, combine=np.add)
    else:
        for at in np.ndindex(*counts):
            part, terms = (ref.at(fixed, at).arranged(rest) for ref in (target, x))
            yield from apply(part, np.add, [part, terms])
    yield from apply(out, np.add, [Ref.at_start(memory.buffer, whole), Number.of(0, x.dtype)])
