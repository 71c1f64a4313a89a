"""When to watch, what to compile, and when to leave a program alone.

It goes by counts and never by the clock, so that a seeded run switches at the same calls each time.
Work is counted in calls, inputs and nodes, each of which costs eager mode a few microseconds.
"""

from __future__ import annotations

from collections import deque

from autobit.core.deferring import BACKWARD_BEATS, READ_BEATS, Settings, heaviness, hope
from autobit.core.layout import Layout
from autobit.stream.loops import Loops
from autobit.stream.tree import Step

# An end is compiled after this many visits. One that comes after a long gap counts for less.
_RIPE, _RARE_VISIT = 12, 0.05
_FEWEST_VISITS = 3  # however heavy it is, to learn which of its numbers and sizes change
# About this many fused runs repay compiling. An end needs as many visits if a backward pass may yet
# need its tape, or while as much work as several of the largest traces have is still unrepaid.
_REPAID, _MOST_UNREPAID = 200, 5
# Or it may be compiled on the chance, out of savings that would repay it this many times.
_CAUTION = 10
_SETBACK = 8  # in visits, for an end whose tape has been needed
_SHORT_GAP_IN_TRACES, _SHORT_GAP_IN_OWN_WORK, _SHORT_GAP_IN_PASSES = 12, 8, 8
# A program costs more to start than less work than this does.
_LEAST_WORK = 6
_MOST_RIPE_ENDS = 256

# Catching up costs about what this many fused traces save.
_COST_OF_CATCHING_UP = 3
_MOST_MISFORTUNE, _REST = 40, 2048

# The stream sleeps when watching in vain has cost this much more work than fusing has saved.
_FIRST_ALLOWANCE, _LARGEST_ALLOWANCE, _MOST_CREDIT = 3000, 48_000, 100_000
# However long a step is, it takes several to learn where it ends and which of its numbers change.
_PASSES_TO_LEARN = 8
_WATCHING = 3  # the cost of a call
_SLEEP_FOR_EACH_BEAT, _LONGEST_SLEEP = 16, 1 << 21

_LONGEST_TRACE = 4096
# A trace with no tape is cut where it seems to start again, or when its inputs take much memory.
_SHORTEST_CYCLE, _MOST_BYTES = 48, 1 << 22
# Of traces that a backward pass needs together. Each is a program more, which gains little.
_FEW_JOINS, _MOST_JOINS = 12, 64


def _starts_a_trace(step: Step, layout: Layout | None) -> bool:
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
        layout is None or layout in step.head.key or step.site == step.head.site
    )
    return before.input_bytes > _MOST_BYTES or (before.depth >= _SHORTEST_CYCLE and seems_to_repeat)


def _visits_to_ripen(end: Step) -> int:
    return max(_RIPE // heaviness(end.elements, end.depth), _FEWEST_VISITS)


class Policy:
    def __init__(self, loops: Loops) -> None:
        self.loops = loops
        self.is_eager = Settings.defer == "always"
        self.traces = self.passes = self.first_pass_to_learn = self.work = 0
        self.ripe_ends = self.heaviest = self.unrepaid = self.savings = 0
        self.balance, self.allowance = 0, _FIRST_ALLOWANCE
        self.was_in_vain = False  # the latest trace
        self.gain = 0  # of fusing, less the cost of watching what has not recurred
        self.beats_in_vain = 0  # since the balance was last positive, as a sleep would count them
        # Of the latest traces that have a tape: the turns of their nodes, their ends and numbers.
        self.recent: deque[tuple[int, int, Step, int]] = deque(maxlen=2 * _FEW_JOINS)

    def starts_a_trace(self, step: Step, layout: Layout | None) -> bool:
        clues = self.loops.clues
        is_turn = step.has_tape and self.loops.cuts(step, step.depth > _LONGEST_TRACE)
        if self.loops.clues > clues:
            self.note_progress()
        return is_turn or _starts_a_trace(step, layout)

    def note_end(self, end: Step, turns: tuple[int, int], *, deferred: bool, fused: bool) -> None:
        head = end.head
        if end.has_tape:
            self.recent.append((*turns, end, self.traces))
            self.loops.note_end(end)
        if not end.weight:
            end.weight = end.depth + end.input_count + end.node_count
            end.first_pass = self.passes
        self.traces, self.was_in_vain = self.traces + 1, False
        if fused:
            if self.balance < _MOST_CREDIT:
                self.balance += end.weight
            self.gain += end.weight
            self.savings += end.weight
            end.fused_runs += 1
            if end.fused_runs == _REPAID and end.is_ripe_end:
                self.unrepaid -= end.weight
            if head.misfortune > 0:
                head.misfortune -= 1 / _COST_OF_CATCHING_UP
        else:
            head.misfortune += deferred
            self._note_visit(end)
        self.work += end.weight
        if head.rest:
            head.rest -= 1
            head.is_live = not head.rest and head.entry is not None
        elif head.misfortune > _MOST_MISFORTUNE and not self.is_eager:
            head.misfortune, head.rest, head.is_live = 0, _REST, False

    def note_progress(self) -> None:
        self.first_pass_to_learn = self.passes

    def _note_visit(self, end: Step) -> None:
        traces, work, gain, passes = end.last_seen
        is_frequent = end.heat > 0 and (
            self.traces - traces <= _SHORT_GAP_IN_TRACES
            or self.work - work <= _SHORT_GAP_IN_OWN_WORK * end.weight
            # As is each part of an optimizer that is written in Python.
            or (self.passes == passes + 1 and self.traces - traces <= _MOST_JOINS)
            # As is a way into a loop or out of it.
            or (end.has_tape and self.loops.tops and self.passes - passes <= _SHORT_GAP_IN_PASSES)
        )
        # It may recur in a loop that does not, as an optimizer's step does, and not be worth that.
        end.heat += 1 if is_frequent and gain - self.gain < end.weight else _RARE_VISIT
        is_worthwhile, cost = end.weight >= _LEAST_WORK or end.has_tape, _WATCHING * end.depth
        if not (is_frequent and is_worthwhile) or end.is_ripe_end or end.head.rest:
            if self.balance >= 0:
                self.beats_in_vain = 0
            self.balance, self.was_in_vain = self.balance - cost, True
            self.gain -= cost if end.heat < 1 else 0
            self.beats_in_vain += end.weight + (BACKWARD_BEATS if end.has_tape else READ_BEATS)
        end.last_seen = self.traces, self.work + end.weight, self.gain, self.passes
        end.visits += 1
        if end.is_ripe_end or end.visits < _visits_to_ripen(end):
            return
        if not is_worthwhile:
            end.head.is_skipped = end.heat >= _RIPE and not end.head.is_ripe
        elif self.ripe_ends < _MOST_RIPE_ENDS and self._decides_to_compile(end):
            self.ripe_ends, end.is_ripe_end = self.ripe_ends + 1, True
            self.heaviest = max(self.heaviest, end.weight)
            self.note_progress()  # recording it may teach more
            self.unrepaid += end.weight
            for step in end.back_to(0):
                step.is_ripe = True

    def _decides_to_compile(self, end: Step) -> bool:
        if end.has_tape and not end.has_pass and end.first_pass == self.passes:
            return end.heat >= _REPAID
        is_early = self.unrepaid <= _MOST_UNREPAID * max(self.heaviest, end.weight)
        is_early = is_early and sum(x.goes_on for x in end.back_to(0)) <= _FEW_JOINS
        if end.heat >= (_visits_to_ripen(end) if is_early else _REPAID):
            return True
        stake = _CAUTION * _REPAID * end.weight
        if is_affordable := end.heat > 2 * _RARE_VISIT and self.savings >= stake:
            self.savings -= stake
        return is_affordable

    def note_needed(self, turns: list[float], is_plain: bool) -> None:
        """A backward pass has reached these nodes of earlier traces, which ended too soon."""
        ends = {
            end: number
            for first, last, end, number in self.recent
            if any(last - 1 < n < first for n in turns)
        }
        for end, number in ends.items():
            room = _MOST_JOINS - sum(x.goes_on for x in end.back_to(0))
            if end.may_go_on and room > 0:
                end.goes_on, end.joins = True, min(self.traces - number, room) - 1
            elif room <= 0 and is_plain:
                self.loops.note_too_many_reads(end)
            if end.goes_on:
                end.heat = 0
            elif not (is_plain and self.loops.tops):
                end.heat = max(2 * min(end.heat, 0) - _SETBACK, -_REPAID)

    def sleep(self) -> int:
        """For how many beats the stream should now sleep, if at all."""
        if self.balance > -self.allowance or self.is_eager or not self.was_in_vain:
            return 0
        is_training = self.recent and self.traces - self.recent[-1][-1] < _MOST_JOINS
        is_learning = is_training and self.passes - self.first_pass_to_learn < _PASSES_TO_LEARN
        if is_learning and self.balance > -_LARGEST_ALLOWANCE:
            return 0
        hope(False)
        beats = min(self.beats_in_vain * _SLEEP_FOR_EACH_BEAT, _LONGEST_SLEEP)
        self.balance, self.allowance = 0, min(2 * self.allowance, _LARGEST_ALLOWANCE)
        return beats
