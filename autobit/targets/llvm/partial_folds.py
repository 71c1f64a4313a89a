"""A large fold along the outermost loop, as folds of its parts and then one of those.

So threads can share it, and each reads the rows that it has just written. The parts depend on the
sizes alone, so that any number of threads rounds alike.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from autobit.core.symbols import is_symbolic
from autobit.ir.passes.fusion import Group, fuse
from autobit.ir.scalar.expression import identity
from autobit.ir.statements import Apply, Fold, Ref, Statement, temporary

# The best first. With fewer than eight, threads would rather share another loop.
_COUNTS, _FEW = (16, 8, 12, 10, 14, 15, 9), (6, 4, 2, 7, 5, 3)
_LEAST_ELEMENTS = 4096  # of a part
# Each total of a part takes so many terms: in the lanes of a vector, or else a row at a time.
_TERMS_IN_LANES, _ROWS = 256, 32


def with_folds_in_parts(groups: Sequence[Group]) -> list[Group]:
    return [x for group in groups for x in _in_parts(group, _count_of_parts(group))]


def _count_of_parts(group: Group) -> int:
    extents, actions = group.extents, {type(x.action) for x in group.statements}
    if not {Fold} <= actions <= {Apply, Fold} or any(map(is_symbolic, extents)):
        return 1
    totals = [x.outputs[0] for x in group.statements if type(x.action) is Fold]
    if all(x.strides[0] for x in totals) or any(x.bits for x in totals):
        return 1
    size = math.prod(extents)
    least = [
        x.distinct.size * (_ROWS if x.strides[-1] else _TERMS_IN_LANES)
        for x in totals
        if not x.strides[0]
    ]
    has_free_loop = any(all(x.strides[dim] for x in totals) for dim in range(len(extents) - 1))
    most = size // max(_LEAST_ELEMENTS, *least)
    counts = _COUNTS if has_free_loop else _COUNTS + _FEW
    return next((n for n in counts if n <= most and extents[0] % n == 0), 1)


def _in_parts(group: Group, count: int) -> Iterator[Group]:
    if count == 1:
        yield group
        return
    totals = [x.outputs[0].split(0, count) for x in group.statements if type(x.action) is Fold]
    # The loops that are folded go innermost, where their totals stay in registers.
    *middle, last = range(1, len(group.extents) + 1)
    if not any(x.strides[-1] for x in totals):
        middle.sort(key=lambda dim: not any(x.strides[dim] for x in totals))
    order = [0, *(dim for dim in middle if totals[0].shape[dim] > 1), last]

    def moved(x: Any) -> Any:
        return x.split(0, count).arranged(order) if type(x) is Ref else x

    parts, finals = [], []
    for action, inputs, outputs in group.statements:
        (out,) = map(moved, outputs)
        if type(action) is Fold and not out.strides[0]:
            total = out.distinct.with_size(0, count)
            partial = temporary(total.shape, total.dtype)
            finals.append(
                Statement(Fold(identity, (total.dtype,), action.ufunc), (partial,), (total,))
            )
            out = partial.broadcast_to(out.shape)
        parts.append(Statement(action, tuple(map(moved, inputs)), (out,)))
    yield Group(parts[0].outputs[0].shape, parts)
    yield from fuse(finals)
