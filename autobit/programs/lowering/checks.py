"""The ops that pass values on once they have checked them. They run eagerly only to raise."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autobit.ir.builders import Statements, check, copy, fill, number_ref
from autobit.ir.scalar.expression import NotLowered
from autobit.ir.statements import Call, Number, Ref


def _raises_if(
    call: Call, formula: Callable[..., Any], inputs: Sequence[Ref | Number]
) -> Statements:
    if any(type(x) is not Ref for x in call.operands):
        raise NotLowered("an operand that is no tensor")

    return check(formula, inputs, call.op.kernel, call.operands, call.params)


def _passed_on_unless(call: Call, formula: Callable[..., Any], *limits: float) -> Statements:
    (x,) = call.operands
    yield from _raises_if(call, formula, [x, *(number_ref(n, x.dtype) for n in limits)])
    yield from copy(call.results[0], x)


def _is_beyond(x: Any, low: Any, high: Any) -> Any:
    return (x < low) | (x > high)


def _is_no_fraction(x: Any) -> Any:
    return ~((x >= 0) & (x <= 1))


def within_range(call: Call) -> Statements:
    if call.operands[0].dtype.kind not in "if":
        raise NotLowered(str(call.operands[0].dtype))
    low, high, dtype = call.params["low"], call.params["high"], call.operands[0].dtype
    if dtype.kind == "i":
        low, high = max(low, np.iinfo(dtype).min), min(high, np.iinfo(dtype).max)
    return _passed_on_unless(call, _is_beyond, low, high)


def fractions(call: Call) -> Statements:
    return _passed_on_unless(call, _is_no_fraction)


def nonzero(call: Call) -> Statements:
    return _passed_on_unless(call, np.logical_not)


def rising(call: Call) -> Statements:
    (x,) = call.operands
    dim, count = len(x.shape) - 1, x.shape[-1]
    first = x.with_size(dim, min(count, 1))
    yield from _raises_if(call, np.not_equal, [first, Number.of(0, x.dtype)])
    if count > 1:
        neighbours = [x.sliced(dim, 1, count - 1), x.with_size(dim, count - 1)]
        yield from _raises_if(call, np.less, neighbours)
    yield from copy(call.results[0], x)


def require(call: Call) -> Statements:
    yield from _raises_if(call, np.logical_not, call.operands[:1])
    yield from fill(call.results[0], True)
