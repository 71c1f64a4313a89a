"""What a compiled function has been turned into."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from autobit.dispatch import OPS
from autobit.ir.scalar.expression import identity
from autobit.ir.statements import Buffer, Contract, Eager, Fold, IndexedCopy, Ref, Statement
from autobit.ops.pointwise.kind import Pointwise
from autobit.programs.program import Program

_FOLDS = {np.add: "sum", np.multiply: "prod", np.maximum: "max", np.minimum: "min"}


class StepOutline(NamedTuple):
    """One step of a replay, as plain data."""

    native: bool
    work: list[str]  # a word for each statement that was fused into it
    loops: tuple[int, ...]
    bits: list[int]  # of each operand that has any
    after: list[int]  # the steps whose results it reads


class Explanation(str):
    """A report as text, with its figures as attributes."""

    ops_recorded: int
    kernels: int
    distinct_kernels: int
    bits_folded: int
    arena_bytes: int
    not_lowered: dict[str, int]
    replays: int
    # For `viz.kernels`: the steps if there is a program, and whether the stream has the calls.
    _outline: list[StepOutline] | None
    _is_deferred: bool

    __repr__ = str.__str__


def explain(status: str, program: Program | None, replays: int, is_deferred: bool) -> Explanation:
    codes = [step.code for step in program.steps if step.code] if program else []
    not_lowered = dict(program.not_lowered) if program else {}
    figures = {
        "ops_recorded": program.ops_recorded if program else 0,
        "kernels": len(codes),
        "distinct_kernels": len(set(codes)),
        "bits_folded": program.bits_folded if program else 0,
        "arena_bytes": program.memory.arena_bytes if program else 0,
        "replays": replays,
    }
    lines = [status]
    if program:
        lines += [f"  {key.replace('_', ' '):<17} {value:,}" for key, value in figures.items()]
        missed = [f"{op} x {count}" for op, count in not_lowered.items()] or ["nothing"]
        lines.append(f"  {'not lowered':<17} " + f"\n{'':20}".join(missed))
    report = Explanation("\n".join(lines))
    vars(report).update(figures, not_lowered=not_lowered, _is_deferred=is_deferred)
    report._outline = list(_outline(program)) if program else None
    return report


def _outline(program: Program) -> Iterator[StepOutline]:
    names = {op.kernel: name for name, op in OPS.items() if isinstance(op, Pointwise)}
    writers: dict[Buffer, set[int]] = {}
    for number, step in enumerate(program.steps):
        statements, after = step.group.statements, set[int]()
        for statement in statements:
            reads = [
                *statement.reads,
                *(statement.writes if type(statement.action) is Fold else ()),
            ]
            after.update(*(writers.get(buffer, ()) for buffer in reads))
            for buffer in statement.writes:
                kept = () if statement.overwrites else writers.get(buffer, ())
                writers[buffer] = {*kept, number}
        refs = [x for statement in statements for x in (*statement.inputs, *statement.outputs)]
        yield StepOutline(
            bool(step.code),
            [_work(statement, names) for statement in statements],
            step.group.extents,
            [x.bits for x in refs if type(x) is Ref and x.bits],
            sorted(after - {number}),
        )


def _work(statement: Statement, names: dict[Any, str]) -> str:
    action = statement.action
    if isinstance(action, Eager):
        return action.call.op.name
    if isinstance(action, Fold):
        return _FOLDS.get(action.ufunc, action.ufunc.__name__)  # type: ignore[call-overload]
    if isinstance(action, IndexedCopy):
        return "scatter" if action.scatters else "gather"
    if isinstance(action, Contract):
        return "matmul"
    formula = getattr(action, "formula", None)
    if formula is identity:
        return "copy" if any(statement.reads) else "fill"
    name = names.get(formula) or getattr(formula, "__name__", "").strip("_")
    return name if name.isidentifier() else type(action).__name__.lower()
