"""Drop the statements whose results nothing reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from autobit.ir.passes.regions import cover
from autobit.ir.statements import Apply, Buffer, Contract, Ref, Statement


def remove_dead_code(statements: Sequence[Statement]) -> list[Statement]:
    """What may raise, or draws random numbers, stays even when its result is unused."""
    needed: set[Buffer] = set()
    # What is written of a buffer between here and its next read.
    replaced: defaultdict[Buffer, list[Ref]] = defaultdict(list)
    kept = []
    for statement in reversed(statements):
        if type(statement.action) is Apply and statement.overwrites:
            (buffer,) = statement.writes
            if replaced[buffer] and cover(replaced[buffer]):
                continue
        if statement.may_fail or any(x in needed or not x.is_temporary for x in statement.writes):
            if statement.overwrites:
                needed.difference_update(statement.writes)
            elif type(statement.action) in (Apply, Contract):
                for out in statement.outputs:
                    if out.buffer.is_temporary:
                        replaced[out.buffer].append(out)
            needed.update(statement.reads)
            for buffer in statement.reads:
                replaced.pop(buffer, None)
            kept.append(statement)
    return kept[::-1]
