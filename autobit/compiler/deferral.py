"""The calls of a compiled function that are not replayed, and so are left to the stream."""

from __future__ import annotations

import warnings

from autobit.compiler.capture.origins import OnTape, Unreplayable
from autobit.core.deferring import hurry, why_not
from autobit.core.modes import current

# After this many calls in a row without a replay, the next is looked at only after a gap.
MOST_MISSES = 5
_LONGEST_GAP = 4096
# The stream has compiled a trace that recurs long before this many have passed.
CALLS_TO_JUDGE = 200


class CompileWarning(UserWarning):
    """A compiled function is neither replayed nor fused. The message says why, and the remedy."""


class Misses:
    """The calls in one grad mode since the last replay.

    Looking for a variant costs a key and guards, and ends the stream's trace, so it grows rare.
    """

    __slots__ = ("count", "gap", "left_to_skip", "taped_captures", "unreplayed")

    def __init__(self) -> None:
        self.taped_captures = 0  # which a replay does not clear
        self.clear()

    def clear(self) -> None:
        self.count = self.gap = self.left_to_skip = self.unreplayed = 0

    def back_off(self) -> None:
        if self.count > MOST_MISSES:
            self.left_to_skip = self.gap = min(2 * (self.gap or MOST_MISSES), _LONGEST_GAP)


class Deferral:
    """Keeps the stream awake for as long as that pays, and warns once if it never has."""

    def __init__(self) -> None:
        self.reason: Unreplayable | None = None  # the first refusal, or else that of the tape
        self._has_warned = self._has_gained = self._is_in_vain = False
        self._calls = self._fused_before = 0
        self._latest_trace = None

    def begin(self, reason: Unreplayable) -> None:
        is_refusal = type(reason) is not OnTape
        if self.reason is None or (is_refusal and not self.is_refused):
            # Its traceback would keep the tensors of that call alive.
            self.reason, self._is_in_vain = reason.with_traceback(None), False
        if why_not():
            self._warn()

    @property
    def is_refused(self) -> bool:
        return self.reason is not None and type(self.reason) is not OnTape

    def note_call(self) -> None:
        if self._is_in_vain:
            return
        pulse = current.pulse
        if (stream := pulse.stream) is None:
            if why_not():
                self._warn()
                return
            hurry()
        elif stream.trace.step.depth:
            # The calls within one trace count as one, since it is traces that have to recur.
            if stream.trace.turn == self._latest_trace:
                return
            self._latest_trace = stream.trace.turn
        if not self._calls:
            self._fused_before = pulse.ops_fused
        self._calls += 1
        if self._calls == CALLS_TO_JUDGE:
            self._calls, self._is_in_vain = 0, pulse.ops_fused - self._fused_before < CALLS_TO_JUDGE
            self._has_gained |= not self._is_in_vain
            if not self._has_gained:
                self._warn()

    def _warn(self) -> None:
        if not self._has_warned and self.reason and self.is_refused:
            self._has_warned = True
            message = f"{self.reason}. Until then it runs eagerly."
            warnings.warn_explicit(message, CompileWarning, *self.reason.line)

    def __str__(self) -> str:
        if obstacle := why_not():
            return f"runs eagerly, since {obstacle}. {self.reason}"
        has_failed = (self._is_in_vain or self._has_warned) and not self._has_gained
        return f"{'runs eagerly' if has_failed else 'is deferred'}. {self.reason}"
