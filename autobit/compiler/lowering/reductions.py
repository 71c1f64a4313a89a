"""Reductions, the positions of extremes, and running sums."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.codegen.expression import NotLowered
from autobit.compiler.graph import Call, Ref, Scan, Statement, constant_table, temporary
from autobit.compiler.lowering.table import Statements, copy, fill, fold, like, lowers
from autobit.core.layout import Shape
from autobit.kernels.pointwise import identity
from autobit.ops.extrema import ARG_EXTREME
from autobit.ops.reductions import Reduction
from autobit.ops.scans import CUMSUM

# The positions among which an extreme is sought are a table in memory.
_MOST_POSITIONS = 1 << 16


@lowers(Reduction)
def _reduction(call: Call) -> Statements:
    assert isinstance(call.op, Reduction)
    (x,) = call.operands
    return fold(_with_kept_dims(call, call.params["dims"]), call.op.ufunc, identity, [x], x.shape)


def _with_kept_dims(call: Call, dims: Shape) -> Ref:
    """The result of a reduction, with a size of 1 for each dimension that it reduced."""
    (x,), (out,) = call.operands, call.results
    if call.params["keepdim"]:
        return out
    kept = iter(range(len(out.shape)))
    return out.arranged([None if dim in dims else next(kept) for dim in range(len(x.shape))])


def _position_if_extreme(x: Any, extreme: Any, position: Any) -> Any:
    return np.where((x == extreme) | np.isnan(x), position, _MOST_POSITIONS)


@lowers(ARG_EXTREME)
def _arg_extreme(call: Call) -> Statements:
    """The extreme, and then the first position that holds it."""
    (x,), chosen = call.operands, call.params["dim"]
    dims = tuple(range(len(x.shape))) if chosen is None else (chosen,)
    out = _with_kept_dims(call, dims)
    if not x.size or x.size // out.size > _MOST_POSITIONS:
        raise NotLowered(f"no elements, or over {_MOST_POSITIONS} to choose from")
    sizes = [n if dim in dims else 1 for dim, n in enumerate(x.shape)]
    positions = constant_table(np.arange(x.size // out.size, dtype=np.int32).reshape(sizes))
    extreme, first = temporary(out.shape, x.dtype), temporary(out.shape, positions.dtype)
    ufunc = np.maximum if call.params["largest"] else np.minimum
    yield from fold(extreme, ufunc, identity, [x], x.shape)
    yield from fold(first, np.minimum, _position_if_extreme, [x, extreme, positions], x.shape)
    yield from copy(out, first)


def _add_to_total(total: Any, x: Any) -> tuple[Any, Any]:
    total = total + x
    return total, total


@lowers(CUMSUM)
def _running_sum(call: Call) -> Statements:
    (x,), (out,), dim, step = call.operands, call.results, call.params["dim"], call.params["step"]
    if not x.size or x.dtype == np.float16:
        raise NotLowered("float16" if x.size else "an empty tensor")
    wide = np.promote_types(x.dtype, np.float64) if x.dtype.kind in "fc" else x.dtype
    total = like(x.sliced(dim, 0, 1)._replace(dtype=wide))
    # Only a zero with a minus sign leaves every first term as it is.
    yield from fill(total, -np.zeros((), wide))
    if step < 0:
        x, out = (ref.sliced(dim, x.shape[dim] - 1, x.shape[dim], -1) for ref in (x, out))
    total, x, out = (ref.broadcast_to(x.shape) for ref in (total, x, out))
    yield Statement(Scan(_add_to_total, (wide, wide)), (total, x), (total, out))
