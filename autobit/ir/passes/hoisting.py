"""For a program that is the body of a loop: do only once what every turn would do alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from autobit.ir.statements import Buffer, Statement


def split_off_invariants(
    statements: Sequence[Statement], invariant: Collection[Buffer]
) -> tuple[list[Statement], list[Statement]]:
    """Those that follow from the `invariant` inputs alone, and the rest."""
    writers = Counter(buffer for statement in statements for buffer in statement.writes)
    known = set(invariant)
    once: list[Statement] = []
    each_turn: list[Statement] = []
    for statement in statements:
        is_invariant = (
            not statement.may_fail
            and all(x in known or x.fixed is not None for x in statement.reads)
            and all(x.is_temporary and writers[x] == 1 for x in statement.writes)
        )
        (once if is_invariant else each_turn).append(statement)
        known.update(statement.writes if is_invariant else ())
    return once, each_turn
