"""Where an index repeats, the last value wins, as on the CPU and as gradients assume.

Threads run in any order. So the winner of each element is found first, and all that aim at that
element then write the winner's value.
"""

from __future__ import annotations

import math

import numpy as np

from autobit.ir.builders import Statements, copy, positions
from autobit.ir.statements import IndexedCopy, Ref, Statement, temporary


def standing_dims(ref: Ref) -> list[int]:
    """Those along which it stays on one element."""
    return [dim for dim, n in enumerate(ref.shape) if n != 1 and not ref.strides[dim]]


def in_order(statement: Statement) -> Statements:
    """What stands for a statement, if it is a scatter that replaces."""
    action = statement.action
    if type(action) is not IndexedCopy or not action.scatters or action.combine:
        return (yield statement)
    source, *indices, target = [
        x for x in (*statement.inputs, *statement.outputs) if type(x) is Ref
    ]
    shape, rivals = target.shape, standing_dims(target)
    if not any(source.strides[dim] for dim in rivals):
        return (yield statement)
    dims, others = range(len(shape)), [dim for dim in range(len(shape)) if dim not in rivals]
    own = [dim for dim in others if any(x.strides[dim] for x in indices)]
    varying = tuple([n if dim in rivals or dim in own else 1 for dim, n in enumerate(shape)])

    def spread(x: Ref, kept: list[int], first: int, whole: tuple[int, ...]) -> Ref:
        return x.arranged(
            [first + kept.index(d) if d in kept else None for d in dims]
        ).broadcast_to(whole)

    count = len(action.sizes)
    table = temporary((*action.sizes, *(shape[dim] for dim in own)), np.dtype(np.int32))
    cells, into_table = (
        spread(table, own, count, varying),
        action._replace(strides=table.strides[:count]),
    )
    places = positions(varying, tuple(rivals)).broadcast_to(varying)
    aims = [x._replace(shape=varying) for x in indices]
    # The first pass spares filling all of the table.
    for combine in None, np.maximum:
        yield Statement(into_table._replace(combine=combine), (places, *aims), (cells,))
    winners = temporary(varying, np.dtype(np.int64)).broadcast_to(varying)
    yield Statement(into_table._replace(scatters=False), (cells, *aims), (winners,))

    offered, chosen = (
        temporary(shape, source.dtype, [*rivals, *others]),
        temporary(shape, source.dtype),
    )
    yield from copy(offered, source)
    pick = IndexedCopy(
        (math.prod(shape[dim] for dim in rivals),), (offered.strides[rivals[-1]],), False
    )
    given = spread(offered.arranged(others), others, 0, shape), winners.broadcast_to(shape)
    yield Statement(pick, given, (chosen := chosen.broadcast_to(shape),))
    yield statement._replace(inputs=(chosen, *indices))
