"""Compute a value in the place that it would be copied to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from autobit.ir.scalar.expression import identity
from autobit.ir.statements import Apply, Buffer, Ref, Statement


def forward_copies(statements: Sequence[Statement], results: Collection[Buffer]) -> list[Statement]:
    """A finished temporary takes the place of a result that is only a copy of it.

    A result is new memory, which nothing sees unless the program runs to its end.
    """
    writes = Counter(x for statement in statements for x in statement.writes)
    last_write = {x: n for n, statement in enumerate(statements) for x in statement.writes}
    moved: dict[Buffer, Buffer] = {}
    kept = []
    for n, statement in enumerate(statements):
        if _is_whole_copy(statement):
            (source,), (target,) = statement.reads, statement.writes
            is_free = source.is_temporary and source not in moved and last_write.get(source, n) < n
            if is_free and target in results and writes[target] == 1:
                moved[source] = target
                continue
        kept.append(statement)

    def move(refs: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(
            [
                Ref(moved[x.buffer], *x[1:]) if type(x) is Ref and x.buffer in moved else x
                for x in refs
            ]
        )

    def is_moved(x: Statement) -> bool:
        return not (moved.keys().isdisjoint(x.reads) and moved.keys().isdisjoint(x.writes))

    return [
        Statement(x.action, move(x.inputs), move(x.outputs)) if is_moved(x) else x for x in kept
    ]


def _is_whole_copy(statement: Statement) -> bool:
    """Whether it gives one buffer every byte of another, each in its place."""
    action, inputs, outputs = statement
    if type(action) is not Apply or action.formula is not identity or type(inputs[0]) is not Ref:
        return False
    source, out = inputs[0], outputs[0]
    layouts = source.buffer.layout, out.buffer.layout
    is_alike = layouts[0].span == layouts[1].span and layouts[0].device is layouts[1].device
    return (
        is_alike
        and len({source[1:], out[1:]}) == 1  # a set compares formulas with no guard
        and action.dtypes == (out.dtype,)
        and statement.overwrites
    )
