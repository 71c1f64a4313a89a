"""What a compiled function has been turned into."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from autobit.compiler.program import Program
from autobit.dispatch import OPS
from autobit.ir.scalar.expression import identity
from autobit.ir.statements import Buffer, Contract, Eager, Fold, IndexedCopy, Ref, Statement
from autobit.ops.pointwise.kind import Pointwise

_FOLDS = {np.add: "sum", np.multiply: "prod", np.maximum: "max", np.minimum: "min"}


class StepOutline(NamedTuple):
    """One step of a replay, as plain data."""

    native: bool
    work: list[str]  # a word for each statement that was fused into it
    loops: tuple[int, ...]
    bits: list[int]  # of each operand that has any
    after: list[int]  # the steps whose results it reads


class Explanation(str):
    """A report as text, with its figures as attributes. They add up over forward and backward."""

    ops_recorded: int
    kernels: int
    distinct_kernels: int
    bits_folded: int
    arena_bytes: int
    not_lowered: dict[str, int]
    replays: int
    _outlines: list[list[StepOutline]]  # of each program, for `viz.kernels`

    __repr__ = str.__str__


def explain(name: str, programs: Sequence[Program], replays: int, status: str) -> Explanation:
    codes = [step.code for program in programs for step in program.steps if step.code]
    not_lowered: Counter[str] = sum((program.not_lowered for program in programs), Counter())
    figures = {
        "ops_recorded": sum(program.ops_recorded for program in programs),
        "kernels": len(codes),
        "distinct_kernels": len(set(codes)),
        "bits_folded": sum(program.bits_folded for program in programs),
        "arena_bytes": sum(program.memory.arena_bytes for program in programs),
        "replays": replays,
    }
    lines = [f"{name}: {status}"]
    if programs:
        lines += [f"  {key.replace('_', ' '):<17} {value:,}" for key, value in figures.items()]
        missed = [f"{op} x {count}" for op, count in not_lowered.items()] or ["nothing"]
        lines.append(f"  {'not lowered':<17} " + f"\n{'':20}".join(missed))
    report = Explanation("\n".join(lines))
    vars(report).update(figures, not_lowered=dict(not_lowered))
    report._outlines = [list(_outline(program)) for program in programs]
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
