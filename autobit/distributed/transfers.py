"""The ops behind the collectives. Each returns new memory, and has no gradient.

They have no lowering, so a replay runs every one of them, in order, through its kernel.
"""

from __future__ import annotations

import numpy as np

from autobit.core.dtypes import compute_type
from autobit.core.layout import Array
from autobit.dispatch import Op
from autobit.distributed.process_group import Intent, ProcessGroup, ReduceOp
from autobit.ops.shape_rules import row_major, row_major_of

_UFUNCS: dict[ReduceOp, np.ufunc] = {
    ReduceOp.SUM: np.add,
    ReduceOp.AVG: np.add,
    ReduceOp.PRODUCT: np.multiply,
    ReduceOp.MIN: np.minimum,
    ReduceOp.MAX: np.maximum,
    ReduceOp.BAND: np.bitwise_and,
    ReduceOp.BOR: np.bitwise_or,
    ReduceOp.BXOR: np.bitwise_xor,
}


def _agreed(x: Array, group: ProcessGroup, intent: Intent) -> Array:
    """`x` as MPI takes it, once every rank is ready. See Note [Ranks agree first]."""
    group._agree((*intent, f"a {x.dtype.name} tensor of shape {list(x.shape)}"))
    return np.require(x, requirements=["C", "A"])


def _all_reduce(x: Array, *, group: ProcessGroup, intent: Intent, op: ReduceOp) -> Array:
    values, ufunc = _agreed(x, group, (*intent, str(op))), _UFUNCS[op]
    values = values.astype(compute_type(x.dtype), copy=False)
    if ufunc is np.add and values.dtype.kind in "fc":
        total = group._sum(values)
    else:
        # MPI leaves NaN in a maximum, a sum of bools and integer overflow to each library.
        total = np.asarray(ufunc.reduce(group._stack(values), dtype=values.dtype))
    if op is ReduceOp.AVG:
        parts = total.reshape(-1).view(total.real.dtype)  # a complex quotient makes NaN of inf
        parts /= group.size()
    return total.astype(x.dtype, copy=False)


def _broadcast(x: Array, *, group: ProcessGroup, intent: Intent, source: int) -> Array:
    return group._broadcast(_agreed(x, group, (*intent, f"the source {source}")), source)


def _all_gather(x: Array, *, group: ProcessGroup, intent: Intent) -> Array:
    return group._stack(_agreed(x, group, intent))


def _barrier(*, group: ProcessGroup, intent: Intent) -> tuple[()]:
    group._agree(intent)
    return ()


ALL_REDUCE = Op(
    "all_reduce", _all_reduce, (), repeatable=False, shape=row_major, takes_narrow_floats=True
)
BROADCAST = Op(
    "broadcast_from_rank",
    _broadcast,
    (),
    repeatable=False,
    shape=row_major,
    takes_narrow_floats=True,
)
ALL_GATHER = Op(
    "all_gather",
    _all_gather,
    (),
    repeatable=False,
    shape=row_major_of(lambda x, *, group, intent: (group.size(), *x.shape)),
    takes_narrow_floats=True,
)
BARRIER = Op("barrier", _barrier, (), repeatable=False, shape=lambda **params: ())
