"""Drop the statements whose results nothing reads."""

from __future__ import annotations

from collections.abc import Sequence

from autobit.compiler.graph import Buffer, Statement


def remove_dead_code(statements: Sequence[Statement]) -> list[Statement]:
    """What may raise, or draws random numbers, stays even when its result is unused."""
    needed: set[Buffer] = set()
    kept = []
    for statement in reversed(statements):
        if statement.may_fail or any(x in needed or not x.is_temporary for x in statement.writes):
            if statement.overwrites:
                needed.difference_update(statement.writes)
            needed.update(statement.reads)
            kept.append(statement)
    return kept[::-1]
