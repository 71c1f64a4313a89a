"""How much of a program ran fused, and which of its lines were in the way."""

from __future__ import annotations

import linecache
from collections import Counter
from typing import Self

from autobit.core import deferring
from autobit.core.listeners import Line
from autobit.core.modes import current
from autobit.fallbacks import host
from autobit.stream import causes
from autobit.stream.causes import Cause
from autobit.stream.cursor import STREAM

_MOST_LINES = 8
_FEWEST_TIMES = 3  # what happens less often is part of setting up


class LoopReport:
    """What `explain_loops` gives. Print it, during the block or after."""

    def __init__(self) -> None:
        self._tally: Counter[tuple[Line, Cause, str]] = Counter()
        self._through_host: Counter[str] = Counter()
        self._pulse = current.pulse
        self._start = self._counts()
        self._end: tuple[int, int] | None = self._start

    def _counts(self) -> tuple[int, int]:
        return self._pulse.ops_fused, self._pulse.ops_eager

    def __enter__(self) -> Self:
        deferring.catch_up()
        self._start, self._end = self._counts(), None
        causes.tallies.append(self._tally)
        host.tallies.append(self._through_host)
        STREAM.flag()
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            deferring.catch_up()
        finally:
            self._end = self._counts()
            causes.tallies[:] = [x for x in causes.tallies if x is not self._tally]
            host.tallies[:] = [x for x in host.tallies if x is not self._through_host]
            STREAM.flag()

    @property
    def ops_fused(self) -> int:
        """The ops that ran in fused native code, those of backward passes and updates included."""
        return (self._end or self._counts())[0] - self._start[0]

    @property
    def ops_eager(self) -> int:
        """The ops that ran one by one. Views count as neither."""
        return (self._end or self._counts())[1] - self._start[1]

    @property
    def share(self) -> float:
        """The fraction of the ops that ran fused."""
        return self.ops_fused / max(self.ops_fused + self.ops_eager, 1)

    def __repr__(self) -> str:
        lines = [f"{self.share:.0%} of {self.ops_fused + self.ops_eager:,} ops ran fused."]
        if reason := deferring.why_not():
            lines.append(f"Nothing is deferred: {reason}.")
        elif not self.ops_fused:
            lines.append("A loop is compiled once the same step has come up some dozens of times.")
        if self._through_host:
            ops = ", ".join(f"{op} x {count:,}" for op, count in self._through_host.most_common())
            lines.append(f"These have no kernel on the GPU, and went through the host: {ops}.")
        # A check costs little, and there is nothing to be done about it.
        often = [x for x in self._tally.most_common() if x[1] >= _FEWEST_TIMES]
        often.sort(key=lambda x: x[0][1] is Cause.CHECK)
        for (line, cause, name), count in often[:_MOST_LINES]:
            what, remedy = cause.value
            lines += ["", f"{line}, {count:,} times: {what.format(name)}"]
            if text := linecache.getline(*line).strip():
                lines.append(f"    {text}")
            lines.append(f"    Remedy: {remedy}.")
        return "\n".join(lines)
