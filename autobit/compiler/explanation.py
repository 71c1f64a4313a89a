"""What a compiled function has been turned into."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from autobit.compiler.program import Program


class Explanation(str):
    """A report as text, with its figures as attributes. They add up over forward and backward."""

    ops_recorded: int
    kernels: int
    distinct_kernels: int
    bits_folded: int
    arena_bytes: int
    not_lowered: dict[str, int]
    replays: int

    __repr__ = str.__str__


def explain(name: str, programs: Sequence[Program], replays: int, status: str) -> Explanation:
    codes = [step.code for program in programs for step in program.steps if step.code]
    not_lowered: Counter[str] = sum((program.not_lowered for program in programs), Counter())
    figures = {
        "ops_recorded": sum(program.ops_recorded for program in programs),
        "kernels": len(codes),
        "distinct_kernels": len(set(codes)),
        "bits_folded": sum(program.bits_folded for program in programs),
        "arena_bytes": sum(program.arena_bytes for program in programs),
        "replays": replays,
    }
    lines = [f"{name}: {status}"]
    if programs:
        lines += [f"  {key.replace('_', ' '):<17} {value:,}" for key, value in figures.items()]
        missed = [f"{op} x {count}" for op, count in not_lowered.items()] or ["nothing"]
        lines.append(f"  {'not lowered':<17} " + f"\n{'':20}".join(missed))
    report = Explanation("\n".join(lines))
    vars(report).update(figures, not_lowered=dict(not_lowered))
    return report
