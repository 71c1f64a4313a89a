"""When to watch, what to compile, and when to leave a program alone.

It goes by counts and never by the clock, so that a seeded run switches at the same calls each time.
Work is counted in calls, inputs and nodes, each of which costs eager mode a few microseconds.
"""

from __future__ import annotations

from collections import deque

from autobit.core.deferring import Settings, hope
from autobit.core.layout import Layout
from autobit.stream.tree import Step

# An end is compiled after this many visits. One that comes after a long gap counts for less.
_RIPE, _RARE_VISIT = 24, 0.1
_SHORT_GAP_IN_TRACES, _SHORT_GAP_IN_OWN_WORK = 12, 8
# A program costs more to start than less work than this does.
_LEAST_WORK = 6
_MOST_RIPE_ENDS = 256

# Catching up costs about what this many fused traces save.
_COST_OF_CATCHING_UP = 3
_MOST_MISFORTUNE, _REST = 40, 2048

# The stream sleeps when it has watched this many more calls in vain than it has sped up.
_FIRST_ALLOWANCE, _LARGEST_ALLOWANCE, _MOST_CREDIT = 1000, 32_000, 100_000
_SLEEP_FOR_EACH_CALL = 20

_LONGEST_TRACE = 4096
# A trace with no tape is cut where it seems to start again, or when its inputs take much memory.
_SHORTEST_CYCLE, _MOST_BYTES = 48, 1 << 22
_MOST_JOINS = 12  # of traces that a backward pass needs together
# After this much eager work, or a sleep, eager ops get kernels of their own.
_MOST_HOPEFUL_WORK = 100_000


def starts_a_trace(step: Step, layout: Layout | None) -> bool:
    """Whether a new call, with a first tensor of this layout, should end the trace before it."""
    before = step.parent
    if before is None or not before.depth:
        return False
    if before.depth >= _LONGEST_TRACE:
        return True
    if step.has_tape:
        # So a step is found again, whatever has come before it.
        return not before.has_tape
    seems_to_repeat = step.key[0] is step.head.key[0] and (
        layout is None or layout in step.head.key
    )
    return before.input_bytes > _MOST_BYTES or (before.depth >= _SHORTEST_CYCLE and seems_to_repeat)


class Policy:
    def __init__(self) -> None:
        self.is_eager = Settings.defer == "always"
        self.traces = self.work = self.eager_work = self.ripe_ends = 0
        self.balance, self.allowance = 0, _FIRST_ALLOWANCE
        # Of the latest traces that have a tape: the turns of their nodes, and their ends.
        self.recent: deque[tuple[int, int, Step]] = deque(maxlen=2 * _MOST_JOINS)

    def note_end(self, end: Step, turns: tuple[int, int], *, deferred: bool, fused: bool) -> None:
        head = end.head
        if end.has_tape:
            self.recent.append((*turns, end))
        if not end.weight:
            end.weight = end.depth + end.input_count + turns[0] - turns[1] - 1
        self.traces += 1
        if fused:
            self.balance = min(self.balance + 4 * end.weight, _MOST_CREDIT)
            head.misfortune = max(head.misfortune - 1 / _COST_OF_CATCHING_UP, 0)
        else:
            head.misfortune += deferred
            self._note_visit(end)
            self.eager_work += end.weight
            if self.eager_work > _MOST_HOPEFUL_WORK:
                hope(False)
        self.work += end.weight
        if head.rest:
            head.rest -= 1
            head.is_live = not head.rest and head.entry is not None
        elif head.misfortune > _MOST_MISFORTUNE and not self.is_eager:
            head.misfortune, head.rest, head.is_live = 0, _REST, False

    def _note_visit(self, end: Step) -> None:
        traces, work = end.last_seen
        end.last_seen = self.traces, self.work + end.weight
        is_frequent = end.heat > 0 and (
            self.traces - traces <= _SHORT_GAP_IN_TRACES
            or self.work - work <= _SHORT_GAP_IN_OWN_WORK * end.weight
        )
        end.heat += 1 if is_frequent else _RARE_VISIT
        is_worthwhile = end.weight >= _LEAST_WORK or end.has_tape
        if not (is_frequent and is_worthwhile) or end.is_ripe_end or end.head.rest:
            self.balance -= end.depth
        if end.heat < _RIPE or end.is_ripe_end:
            return
        if not is_worthwhile:
            end.head.is_skipped = not end.head.is_ripe
        elif self.ripe_ends < _MOST_RIPE_ENDS:
            self.ripe_ends, end.is_ripe_end = self.ripe_ends + 1, True
            for step in end.back_to(0):
                step.is_ripe = True

    def note_needed(self, turns: list[float]) -> None:
        """A backward pass has reached these nodes of earlier traces, which ended too soon."""
        ends = {end for first, last, end in self.recent if any(last - 1 < n < first for n in turns)}
        for end in ends:
            end.heat = 0
            if end.may_go_on and sum(x.goes_on for x in end.back_to(0)) < _MOST_JOINS:
                end.goes_on = True

    def sleep(self) -> int:
        """For how many calls the stream should now sleep, if at all."""
        if self.balance > -self.allowance or self.is_eager:
            return 0
        hope(False)
        calls = -self.balance * _SLEEP_FOR_EACH_CALL
        self.balance, self.allowance = 0, min(2 * self.allowance, _LARGEST_ALLOWANCE)
        return calls
