"""Reductions, and the positions of extremes."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core.layout import Shape
from autobit.ir.builders import (
    Statements,
    apply,
    copy,
    eager_if,
    fold,
    number_ref,
    positions,
)
from autobit.ir.scalar.expression import NotLowered, identity
from autobit.ir.statements import Call, Ref, temporary
from autobit.ops.reductions.sums import Reduction, WideReduction
from autobit.targets.numpy.wide_folds import is_suspect

# The positions among which an extreme is sought are a table in memory.
_MOST_POSITIONS = 1 << 22


def reduction(call: Call) -> Statements:
    assert isinstance(call.op, Reduction)
    (x,) = call.operands
    out = _with_kept_dims(call, call.params["dims"])
    return fold(out, call.op.ufunc, call.op.term, [x], x.shape)


def wide_reduction(call: Call) -> Statements:
    assert isinstance(call.op, WideReduction)
    (x,), kind, out = call.operands, call.op.total, _with_kept_dims(call, call.params["dims"])
    total = temporary(out.shape, kind.dtypes(x.dtype)[0])
    yield from fold(total, kind.ufunc, kind.term, [x], x.shape)
    yield from apply(out, kind.finish, [total, number_ref(call.params["divisor"], np.dtype(float))])
    if kind.may_leave_range(x.dtype, x.size // out.size):
        yield from eager_if(is_suspect, [total], call)


def _with_kept_dims(call: Call, dims: Shape) -> Ref:
    """The result of a reduction, with a size of 1 for each dimension that it reduced."""
    (x,), (out,) = call.operands, call.results
    if call.params["keepdim"]:
        return out
    kept = iter(range(len(out.shape)))
    return out.arranged([None if dim in dims else next(kept) for dim in range(len(x.shape))])


def _position_if_extreme(x: Any, extreme: Any, position: Any) -> Any:
    return np.where((x == extreme) | np.isnan(x), position, _MOST_POSITIONS)


def arg_extreme(call: Call) -> Statements:
    """The extreme, and then the first position that holds it."""
    (x,), chosen = call.operands, call.params["dim"]
    dims = tuple(range(len(x.shape))) if chosen is None else (chosen,)
    out = _with_kept_dims(call, dims)
    if not x.size or x.size // out.size > _MOST_POSITIONS:
        raise NotLowered(f"no elements, or over {_MOST_POSITIONS} to choose from")
    places = positions(x.shape, dims)
    extreme, first = temporary(out.shape, x.dtype), temporary(out.shape, places.dtype)
    ufunc = np.maximum if call.params["largest"] else np.minimum
    yield from fold(extreme, ufunc, identity, [x], x.shape)
    yield from fold(first, np.minimum, _position_if_extreme, [x, extreme, places], x.shape)
    yield from copy(out, first)
