"""Compute once what a program computes several times."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from autobit.ir.statements import Buffer, Ref, Statement


def remove_common_subexpressions(statements: Sequence[Statement]) -> list[Statement]:
    """A temporary that is written once, just as an earlier one was, is replaced by that one."""
    total_writes = Counter(buffer for statement in statements for buffer in statement.writes)
    version: Counter[Buffer] = Counter()
    first: dict[Any, Buffer] = {}
    replaced: dict[Buffer, Buffer] = {}
    kept = []
    for statement in statements:
        if not replaced.keys().isdisjoint(statement.reads):
            inputs = [
                x._replace(buffer=replaced.get(x.buffer, x.buffer)) if type(x) is Ref else x
                for x in statement.inputs
            ]
            statement = statement._replace(inputs=tuple(inputs))
        if statement.overwrites:
            (out,) = statement.outputs
            if out.buffer.is_temporary and total_writes[out.buffer] == 1:
                action, versions = statement.action, tuple([version[x] for x in statement.reads])
                key = type(action), action, statement.inputs, versions, out[1:]
                if first.setdefault(key, out.buffer) is not out.buffer:
                    replaced[out.buffer] = first[key]
                    continue
        version.update(statement.writes)
        kept.append(statement)
    return kept
