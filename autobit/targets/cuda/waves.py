"""Small tasks that need nothing of each other are one launch, since a launch costs more than they.

A wave has at most one check, and then changes no lasting memory. So a failure finds that memory as
eager mode would have left it, and a run that is mended goes on at the next wave.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from autobit.core.symbols import is_symbolic, sample_of
from autobit.ir.passes.fusion import Group
from autobit.ir.passes.regions import are_apart
from autobit.ir.statements import Buffer, Check, IndexedCopy, Ref
from autobit.ir.steps import FAILED, Step
from autobit.targets.cuda.kernels import ROW_WORDS, emit_kernel
from autobit.targets.cuda.phases import Body

_MOST_BLOCKS = 1 << 20
_MOST_SHARED_BLOCKS = 1024  # a larger task fills the GPU, and keeps its registers to itself
_MOST_TASKS, _MOST_BODIES = 64, 8
_FURTHEST_BACK = 32  # in waves: a result that is made early holds its memory for longer
_MOST_COMPARED = 32


class Task(NamedTuple):
    group: Group
    body: Body
    refs: list[Ref]
    words: list[Any]

    @property
    def blocks(self) -> int:
        """Those that are launched. They take turns if the sizes outgrow them."""
        needed = self.words[0]
        return min(2 * sample_of(needed) + 16 if is_symbolic(needed) else needed, _MOST_BLOCKS)


class _Touch(NamedTuple):
    view: Ref | None  # None for any part of the buffer
    writes: bool
    wave: int = -1

    def meets(self, other: _Touch) -> bool:
        if not (self.writes or other.writes):
            return False
        return self.view is None or other.view is None or not are_apart(self.view, other.view)


def _touches(task: Task) -> Iterator[tuple[Buffer, _Touch]]:
    kind = task.group.kind
    for n, ref in enumerate(task.refs):
        view = None if kind in (IndexedCopy, Check) else ref
        if ref.buffer is not FAILED:
            yield ref.buffer, _Touch(view, n in task.body.spec.stored)
    if kind is Check:
        yield from ((x, _Touch(None, True)) for x in task.group.statements[0].writes)


def _has_room(wave: Sequence[Task], task: Task) -> bool:
    return (
        len(wave) < _MOST_TASKS
        and max(task.blocks, wave[0].blocks) <= _MOST_SHARED_BLOCKS
        and len({id(x.body) for x in (*wave, task)}) <= _MOST_BODIES
    )


def in_waves(tasks: Sequence[Task]) -> list[Step]:
    waves: list[list[Task]] = []
    history: dict[Buffer, list[_Touch]] = defaultdict(list)
    bodies: dict[Body, Body] = {}
    last_check = last_change = -1
    for task in tasks:
        task = task._replace(body=bodies.setdefault(task.body, task.body))
        touches, checks = [*_touches(task)], task.body.checks
        changes = any(not y.is_temporary for x in task.group.statements for y in x.writes)
        after = [y.wave for buffer, x in touches for y in history[buffer] if x.meets(y)]
        after += [last_check] * (changes or checks) + [last_change] * checks
        open_waves = range(max(*after, len(waves) - _FURTHEST_BACK, -1) + 1, len(waves))
        place = next((n for n in open_waves if _has_room(waves[n], task)), len(waves))
        if place == len(waves):
            waves.append([])
        waves[place].append(task)
        last_check = place if checks else last_check
        last_change = max(place, last_change) if changes else last_change
        for buffer, touch in touches:
            _remember(history[buffer], touch._replace(wave=place))
    return [*map(_step, waves)]


def _remember(touches: list[_Touch], new: _Touch) -> None:
    if len(touches) >= _MOST_COMPARED:
        latest = {x.writes: x.wave for x in sorted(touches, key=lambda x: x.wave)}
        touches[:] = [_Touch(None, *x) for x in latest.items()]
    touches.append(new)


def _step(wave: list[Task]) -> Step:
    """See `kernels.py` for its words. A step's first statement says whether it may fail."""
    wave = sorted(wave, key=lambda x: not x.body.checks)
    statements = [x for task in wave for x in task.group.statements]
    refs = tuple([x for task in wave for x in task.refs])
    firsts = [0, *itertools.accumulate(x.blocks for x in wave)]
    bodies, words = [*dict.fromkeys(x.body for x in wave)], [x for y in wave for x in y.words]
    if len(wave) > 1:
        table_words = 2 + ROW_WORDS * len(wave)
        starts = itertools.accumulate((len(x.words) for x in wave), initial=table_words)
        rows = zip(firsts, starts, [bodies.index(x.body) for x in wave])
        words[:0] = len(wave), *itertools.chain(*rows), firsts[-1]
    code = emit_kernel(tuple(bodies), has_table=len(wave) > 1)
    group = Group(wave[0].group.extents if len(wave) == 1 else (), statements)
    return Step(group, refs, code, firsts[-1], firsts[-1], tuple(words))
