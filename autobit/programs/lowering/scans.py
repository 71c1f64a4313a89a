"""Running sums, products and extremes, and the shift that their gradients use."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autobit.core.symbols import sample_of
from autobit.ir.builders import Statements, apply, copy, fill, like, positions
from autobit.ir.folds import identity_of
from autobit.ir.scalar.expression import NotLowered
from autobit.ir.statements import Call, Ref, Scan, Statement, temporary
from autobit.ops.pointwise.elementary import log_of_sum
from autobit.ops.reductions.scans import CUMPROD, CUMSUM

_LARGE, _FEWEST_SCANS = 1024, 4


@functools.cache
def _advancing(combine: Callable[[Any, Any], Any]) -> Callable[[Any, Any], tuple[Any, Any]]:
    def advance(total: Any, x: Any) -> tuple[Any, Any]:
        total = combine(total, x)
        return total, total

    return advance


def _scan(out: Ref, combine: Callable[[Any, Any], Any], start: Any, x: Ref, dim: int) -> Statements:
    """`start` has the dtype of the running value, and leaves the first term as it is."""
    if not x.size:
        raise NotLowered("an empty tensor")
    total = like(x.with_size(dim, 1)._replace(dtype=start.dtype))
    yield from fill(total, start)
    total, x, out = (ref.broadcast_to(x.shape) for ref in (total, x, out))
    yield Statement(Scan(_advancing(combine), (start.dtype,) * 2), (total, x), (total, out))


def running_total(call: Call) -> Statements:
    (x,), (out,), dim = call.operands, call.results, call.params["dim"]
    wide = np.promote_types(x.dtype, np.float64) if x.dtype.kind in "fc" else x.dtype
    if call.params.get("step") == -1:
        x, out = (ref.sliced(dim, x.shape[dim] - 1, x.shape[dim], -1) for ref in (x, out))
    if call.op is CUMSUM:
        return _scan(out, np.add, -np.zeros((), wide), x, dim)
    if wide.kind == "c":
        raise NotLowered("complex, where no start leaves an infinite term as it is")
    if call.op is CUMPROD:
        return _scan(out, np.multiply, np.ones((), wide), x, dim)
    return _logarithmic(out, x, dim, call.is_on_gpu)


def _logarithmic(out: Ref, x: Ref, dim: int, on_gpu: bool) -> Statements:
    """One step is a long chain of arithmetic, so many scans must go side by side in the lanes."""
    start, others = np.array(-np.inf), [n for n in range(len(x.shape)) if n != dim]
    steps = [abs(sample_of(stride)) for stride in x.strides]
    inner = math.prod(x.shape[n] for n in others if steps[n] < steps[dim])
    if on_gpu or sample_of(x.size) < _LARGE or sample_of(inner) >= _FEWEST_SCANS:
        return (yield from _scan(out, log_of_sum, start, x, dim))
    if sample_of(x.size // x.shape[dim]) < _FEWEST_SCANS:
        raise NotLowered("few scans that are long")
    given, result = (temporary(x.shape, y.dtype, [dim, *others]) for y in (x, out))
    yield from copy(given, x)
    yield from _scan(result, log_of_sum, start, given, dim)
    yield from copy(out, result)


def _position_if_record(x: Any, extreme: Any, position: Any) -> Any:
    return np.where((x == extreme) | np.isnan(x), position, 0)


def arg_running_extreme(call: Call) -> Statements:
    (x,), (out,), dim = call.operands, call.results, call.params["dim"]
    ufunc, extreme, records = (
        np.maximum if call.params["largest"] else np.minimum,
        like(x),
        like(out),
    )
    yield from _scan(extreme, ufunc, np.array(identity_of(ufunc, x.dtype), x.dtype), x, dim)
    yield from apply(records, _position_if_record, [x, extreme, positions(x.shape, (dim,))])
    yield from _scan(out, np.maximum, np.zeros((), out.dtype), records, dim)


def shift(call: Call) -> Statements:
    (x,), (out,), dim, by = call.operands, call.results, call.params["dim"], call.params["by"]
    kept = max(x.shape[dim] - abs(by), 0)
    yield from fill(
        out.sliced(dim, 0 if by > 0 else kept, x.shape[dim] - kept), call.params["fill"]
    )
    yield from copy(out.sliced(dim, max(by, 0), kept), x.sliced(dim, max(-by, 0), kept))
