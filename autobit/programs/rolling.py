"""Calls that a Python loop has repeated many times, as one loop, so that they are compiled once.

Each turn made buffers of its own. They become temporaries of the body if nothing else uses them,
a few places that take turns if only the next turns do, and else the rows of one stack.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from autobit.core.layout import CACHE_LINE
from autobit.ir.statements import Buffer, Call, Check, Ref, Repeat, Statement, temporary
from autobit.programs.lowering import lower

_FEWEST_TURNS, _LONGEST_BODY, _MOST_PERIODS = 48, 1024, 4
_FURTHEST_BACK = 2  # turns, from which the body may read a result
# A loop runs on one thread, so its results must be too small for more.
_MOST_BYTES = 1 << 16
_BYTE = np.dtype(np.uint8)

Homes = dict[Buffer, tuple[Buffer, int]]  # the stack that has taken a buffer in, and where


def _signature(call: Call) -> Any:
    """All of a call but which memory it uses. One that cannot be in a loop has its own."""
    if call.op.lowering is None or not call.op.repeatable:
        return id(call)
    parts = [
        (x.buffer.layout, x[2:]) if type(x) is Ref else (type(x), repr(x))
        for x in call.operands + call.results
    ]
    return call.op, call.in_place, *parts, *call.params.items()


def _numbered(calls: Sequence[Call]) -> Iterator[int]:
    """The same number for the same signature."""
    known: dict[Any, int] = {}
    for call in calls:
        try:
            yield known.setdefault(_signature(call), len(known))
        except TypeError:
            yield known.setdefault(id(call), len(known))


def _with_refs(call: Call, refs: Iterator[Ref]) -> Call:
    operands = tuple([next(refs) if type(x) is Ref else x for x in call.operands])
    return call._replace(operands=operands, results=tuple([next(refs) for _ in call.results]))


def _at_home(ref: Ref, homes: Homes) -> Ref:
    home = homes.get(ref.buffer)
    return ref if home is None else Ref(home[0], home[1] + ref.offset, *ref[2:])


class _Use(NamedTuple):
    """Of the `result`th buffer that the turn `back` before has made, or of one from outside."""

    result: int | None
    back: int
    buffer: Buffer | None
    offset: int


class _Run:
    """Calls whose signatures repeat."""

    def __init__(self, turns: list[Sequence[Call]], refs: list[list[Ref]], homes: Homes) -> None:
        self.turns, self.refs, self.homes = turns, refs, homes
        self.made = [[x.buffer for y in z if not y.in_place for x in y.results] for z in turns]
        self._makers = {x: (t, n) for t, own in enumerate(self.made) for n, x in enumerate(own)}
        middle = len(turns) // 2
        self.uses, following = self._uses(middle), self._uses(middle + 1)
        self.strides = [y.offset - x.offset for x, y in zip(self.uses, following)]
        # Its first and last turns are often unlike the rest.
        self.start = self.stop = middle
        while self.stop < len(turns) and self._follows(self.stop, middle):
            self.stop += 1
        while self.start > _FURTHEST_BACK and self._follows(self.start - 1, middle):
            self.start -= 1
        self.uses = self._uses(self.start)

    def _uses(self, turn: int) -> list[_Use]:
        uses = []
        for ref in self.refs[turn]:
            if (maker := self._makers.get(ref.buffer)) is not None:
                uses.append(_Use(maker[1], turn - maker[0], None, ref.offset))
            else:
                uses.append(_Use(None, 0, *_at_home(ref, self.homes)[:2]))
        return uses

    def _follows(self, turn: int, middle: int) -> bool:
        """`_uses` spelt out, as this is asked of every turn."""
        makers, homes, distance = self._makers, self.homes, turn - middle
        refs = self.refs[turn]
        for ref, (result, back, buffer, offset), stride in zip(refs, self.uses, self.strides):
            if buffer is None:
                is_alike = makers.get(ref.buffer) == (turn - back, result)
            else:
                is_alike = ref.buffer not in makers
                ref = _at_home(ref, homes)
                is_alike = is_alike and ref.buffer is buffer
            if not is_alike or ref.offset != offset + stride * distance:
                return False
        return True

    def can_roll(self) -> bool:
        members = [x for own in self.made[self.start - _FURTHEST_BACK : self.stop] for x in own]
        return (
            self.stop - self.start >= _FEWEST_TURNS
            and all(x.is_temporary and x.layout.span <= _MOST_BYTES for x in members)
            and all(
                x.result is None or (x.back <= _FURTHEST_BACK and not stride)
                for x, stride in zip(self.uses, self.strides)
            )
        )

    def _stacks(self, last_turn: dict[Buffer, int]) -> tuple[dict[int, tuple[Ref, int]], Homes]:
        """For each result that outlives its turn: where the turns put it, and the mask for that."""
        homes: Homes = {}
        stacks, first = {}, self.start - _FURTHEST_BACK
        for n, model in enumerate(self.made[self.start]):
            members = [own[n] for own in self.made[first : self.stop]]
            lives = [last_turn[x] - turn for turn, x in enumerate(members, first)]
            if not any(lives[_FURTHEST_BACK:]):
                continue
            ring = 2 if max(lives[:-1]) < 2 else 4 if max(lives[:-3]) < 4 else 0
            pitch = (model.layout.span // CACHE_LINE + 1) * CACHE_LINE
            stack, mask = temporary((1, ring or len(members), pitch), _BYTE), ring - 1
            homes |= {x: (stack.buffer, (k & mask) * pitch) for k, x in enumerate(members)}
            stacks[n] = stack, mask
        return stacks, homes

    def rolled(self, last_turn: dict[Buffer, int]) -> Statement | None:
        stacks, homes = self._stacks(last_turn)
        turn, count = self.turns[self.start], self.stop - self.start
        refs = self.refs[self.start]
        lowest: dict[Any, int] = {}
        for use, stride in zip(self.uses, self.strides):
            lowest[use.buffer, stride] = min(
                lowest.get((use.buffer, stride), use.offset), use.offset
            )
        own: dict[Any, Buffer] = {}
        given: dict[Buffer, tuple[Ref, int, int]] = {}
        moved = []
        for ref, use, stride in zip(refs, self.uses, self.strides):
            key, offset = use[:3], use.offset
            if use.buffer is not None:
                key, offset = (use.buffer, stride), offset - lowest[use.buffer, stride]  # type: ignore[assignment]
                outer = Ref(use.buffer, lowest[key], _BYTE, (1, count), (0, stride))
                buffer = own.setdefault(key, Buffer(use.buffer.layout, given=True))
                given[buffer] = outer, 0, -1
            else:
                buffer = own.setdefault(key, Buffer(ref.buffer.layout, given=use.result in stacks))
                if use.result in stacks:
                    stack, mask = stacks[use.result]
                    given[buffer] = stack, _FURTHEST_BACK - use.back, mask
            moved.append(Ref(buffer, offset, *ref[2:]))
        rest = iter(moved)
        calls = [_with_refs(call, rest) for call in turn]
        written = {x.buffer for call in calls for x in call.results if x.buffer in given}
        sharers = Counter(key[0] for key in lowest)
        invariant = {y for x, y in own.items() if len(x) == 2 and not x[1] and y not in written}
        body, missed = lower(calls, invariant)
        # The body takes its parameters to be apart, and has nowhere to go if a check fails.
        if missed or any(sharers[given[x][0].buffer] > 1 for x in written):
            return None
        if any(type(x.action) in (Check, Repeat) for x in body):
            return None
        self.homes |= homes
        parameters = {x: (n, shift, mask) for n, (x, (_, shift, mask)) in enumerate(given.items())}
        inputs = tuple([x for x, _, _ in given.values()])
        outputs = tuple([x for buffer, (x, _, _) in given.items() if buffer in written])
        return Statement(Repeat((1, count), parameters, invariant, body), inputs, outputs)


def _periods(numbers: list[int], start: int, later: list[int]) -> Iterator[tuple[int, int]]:
    """Each length at which the signatures repeat often from `start` on, and the turns."""
    for period in (x - start for x in later if x - start <= _LONGEST_BODY):
        first, turns = numbers[start : start + period], 1
        while numbers[start + turns * period : start + (turns + 1) * period] == first:
            turns += 1
        if turns > _FEWEST_TURNS:
            yield period, turns


def with_loops_rolled(calls: Sequence[Call]) -> Sequence[Call | Statement]:
    if len(calls) < 2 * _FEWEST_TURNS:
        return calls
    numbers = [*_numbered(calls)]
    places: defaultdict[int, list[int]] = defaultdict(list)  # those that are still to come
    for n, number in reversed([*enumerate(numbers)]):
        places[number].append(n)
    refs = [call.refs for call in calls]
    last_use = {x.buffer: n for n, own in enumerate(refs) for x in own}
    found: list[Any] = []
    homes: Homes = {}
    start = 0
    while start < len(calls):
        later, end = places[numbers[start]], start + 1
        while later and later[-1] <= start:
            later.pop()
        candidates = _periods(numbers, start, later[:-33:-1] * (len(later) > _FEWEST_TURNS))
        for _, (period, count) in zip(range(_MOST_PERIODS), candidates):
            end = start + period * count
            turns = [slice(n, n + period) for n in range(start, end, period)]
            run = _Run([calls[x] for x in turns], [[*chain(*refs[x])] for x in turns], homes)
            last_turn = {x: (last_use[x] - start) // period for own in run.made for x in own}
            if run.can_roll() and (loop := run.rolled(last_turn)):
                found += [*calls[start : start + period * run.start], loop]
                start += period * run.stop
                break
        found += calls[start:end]
        start = end
    if not homes:
        return found
    return [
        _with_refs(x, (_at_home(y, homes) for y in x.refs)) if type(x) is Call else x for x in found
    ]
