"""What makes a replay that fails as if it had never started.

The function then runs eagerly. So it raises at its own line, leaves what it has done by then, and
takes its own `except` and `finally` clauses.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autobit.compiler.capture.facts import Facts
from autobit.core.base import wrap
from autobit.core.modes import interceptors
from autobit.dispatch import Op, Operands, Params, below_tape
from autobit.ir.statements import Call
from autobit.ops.callbacks import CALLBACK
from autobit.tensor import Tensor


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
