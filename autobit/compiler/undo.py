"""What makes a replay that fails as if it had never started.

The function then runs eagerly. So it raises at its own line, leaves what it has done by then, and
takes its own `except` and `finally` clauses.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from autobit.compiler.capture.facts import Facts
from autobit.core.base import wrap
from autobit.core.modes import interceptors
from autobit.dispatch import Op, Operands, Params, below_tape
from autobit.ir.statements import Buffer, Call, Check, Eager, Ref
from autobit.ir.steps import Step
from autobit.ops.callbacks import CALLBACK
from autobit.ops.random.generator import Generator
from autobit.tensor import Tensor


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


class _StateChanged(Exception):
    pass


class _Entry(NamedTuple):
    outcome: Any  # the numbers, or an error
    is_pure: bool


class Journal(threading.local):
    """What the callbacks of this thread's run gave. A scheduler's step cannot be taken back."""

    def __init__(self) -> None:
        self.entries: list[_Entry] = []

    def kept_for(self, call: Call, facts: Facts | None) -> Call:
        """The callback, noted here. With `facts`, it stops the replay if it breaks one."""
        function, is_pure = call.params["function"], call.params["pure"]

        def noted(*numbers: float) -> Any:
            try:
                outcome = tuple(function(*numbers) or ())
            except Exception as error:
                self.entries.append(_Entry(error, is_pure))
                raise
            self.entries.append(_Entry(outcome, is_pure))
            if facts is not None and not facts.hold():
                raise _StateChanged
            return outcome

        noted.is_checked = facts is not None  # type: ignore[attr-defined]
        return call._replace(params={**call.params, "function": noted})

    def run_again(self, call: Callable[[], Any], facts: Facts) -> Any:
        """Call the function. Its callbacks give what they gave, up to the last with an effect."""
        entries, self.entries = self.entries, []
        while entries and entries[-1].is_pure:
            entries.pop()
        if not entries:
            return call()
        # Until then the function sees the state as it was.
        changes = [(x.setter(x.value), x.setter(x.now())) for x in facts.broken()]
        for take_back, _ in changes:
            if take_back:
                take_back()
        repeater = _Repeater(entries[::-1], [again for _, again in changes if again])
        with interceptors((repeater,)):
            return call()


class _Repeater(NamedTuple):
    entries: list[_Entry]  # the next is last
    changes: list[Callable[[], object]]

    def execute(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        if op is not CALLBACK or not self.entries:
            return below_tape(op, operands, params, target)
        outcome = self.entries.pop().outcome
        for change in () if self.entries else self.changes:
            change()
        if isinstance(outcome, Exception):
            raise outcome
        return tuple([wrap(np.array(float(number))) for number in outcome])

    def observe(self, tensor: Tensor, reason: str) -> None:
        pass
