"""What a program changes before it may fail on values, so that it can be put back."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from autobit.ir.statements import Buffer, Call, Check, Eager, Ref
from autobit.ir.steps import Step
from autobit.ops.callbacks import CALLBACK
from autobit.ops.random.generator import Generator


class Stopped(Exception):
    """A program has raised `error`, in its last step or earlier, and may have been undone."""

    def __init__(self, error: Exception, is_undone: bool, is_last: bool) -> None:
        self.error, self.is_undone, self.is_last = error, is_undone, is_last


class Backup(NamedTuple):
    """What a program changes before its last step that may fail on values."""

    refs: list[Ref]
    generators: list[Generator]
    reach: int  # the steps before this one can be undone when they fail

    @classmethod
    def of(
        cls, steps: Sequence[Step], calls: Sequence[Call], results: Collection[Buffer]
    ) -> Backup:
        callbacks = {id(call) for call in calls if call.op is CALLBACK}
        changes = [_changes(step, callbacks, results) for step in steps]
        end = next((n for n, step in enumerate(steps) if _is_irrevocable(step)), len(steps))
        last = max((n for n, step in enumerate(steps[:end]) if _may_fail(step)), default=0)
        kept = {x for changed in changes[:last] for x in changed}
        reach = next((n + 1 for n in range(last, end) if not kept.issuperset(changes[n])), end)
        refs = {ref.distinct._replace(bits=0) for x in calls if x.in_place for ref in x.results}
        generators = {x.params.get("generator") for x in calls} if Generator in kept else ()
        return cls([x for x in refs if x.buffer in kept], [*filter(None, generators)], reach)


def _call_of(step: Step) -> Call | None:
    action = step.statement.action
    return action.call if type(action) is Eager else None


def _changes(step: Step, callbacks: set[int], results: Collection[Buffer]) -> list[Any]:
    """The lasting buffers that a step writes. The class `Generator` stands for a draw."""
    call, written = _call_of(step), (x for part in step.group.statements for x in part.writes)
    draws = call is not None and not call.op.repeatable and id(call) not in callbacks
    return [x for x in written if not (x.is_temporary or x in results)] + [Generator] * draws


def _is_irrevocable(step: Step) -> bool:
    """Whether it talks to other processes."""
    call = _call_of(step)
    return bool(
        call and not (call.op.repeatable or call.op is CALLBACK or "generator" in call.params)
    )


def _may_fail(step: Step) -> bool:
    call = _call_of(step)
    if call is not None and call.op is CALLBACK:
        return getattr(call.params["function"], "is_checked", False)
    return type(step.statement.action) is Check or bool(
        call and call.op.can_fail and step.statement.inputs
    )
