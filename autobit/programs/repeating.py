"""A function that writes to some of its arguments, compiled once and run over stacks of arrays."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autobit.core import dtypes, threads
from autobit.core.base import without_values, wrap
from autobit.core.layout import Array, Layout, Shape
from autobit.core.patterns import MOST_EXACT, Pattern, fitted
from autobit.core.substitution import substituted, with_numbers
from autobit.core.symbols import Scope, Sizes, Unsized
from autobit.programs.backup import Stopped
from autobit.programs.program import Program
from autobit.programs.recorder import Recorder, apart
from autobit.targets.interface import Move
from autobit.tensor import Tensor

Body = Callable[..., None]
# An array whose first dimensions count the turns, and the shift and mask of the last of those.
Stack = tuple[Array, int, int]

_MOST_FAMILIES, _MOST_KNOWN, _MOST_GENERAL = 64, 1024, 6
# Sizes that have run this often were no passing ones, unless there are many such.
_SETTLED, _MOST_SETTLED = 16, 8


class _Tracer(Recorder):
    has_values = False

    def refuse(self, what: str, remedy: str) -> None:
        raise Unsized(what)

    def meets_fixed_memory(self, tensor: Tensor) -> None:
        self.refuse("it uses a tensor that is not among its arguments", "")


def _compiled(
    body: Body, layouts: Sequence[Layout], is_fixed: Sequence[bool], scope: Scope | None
) -> Program | None:
    tracer, tensors = _Tracer(), [without_values(x) for x in layouts]
    buffers = [tracer.declare_input(x) for x in tensors]
    try:
        apart((tracer,), body, *tensors)
    except Unsized:
        return None
    written = {x.buffer for call in tracer.calls for x in call.results}
    invariant = {x for x, fixed in zip(buffers, is_fixed) if fixed and x not in written}
    for buffer in buffers:
        buffer.is_apart = True
    if scope is not None:
        if scope.is_pinned:
            return None
        scope.is_strict = True
    return Program(tracer.calls, buffers, [], scope, invariant)


@dataclass
class _Family:
    """The programs of one body, for layouts that differ only in their integers."""

    known: dict[tuple[Layout, ...], tuple[Program | None, Sizes]] = field(default_factory=dict)
    runs: dict[tuple[Layout, ...], int] = field(default_factory=dict)  # of the exact ones
    general: list[tuple[Pattern, Program]] = field(default_factory=list)
    failures: int = 0

    def find(
        self, body: Body, layouts: tuple[Layout, ...], is_fixed: Sequence[bool]
    ) -> tuple[Program | None, Sizes]:
        integers = _integers(layouts)
        for pattern, program in self.general:
            if (sizes := pattern.sizes_for((), integers)) and program.serves(sizes):
                return program, sizes
        is_many = len(self.runs) >= _MOST_SETTLED
        others = [x for x, count in self.runs.items() if is_many or count < _SETTLED]
        has_room = len(self.general) + self.failures < _MOST_GENERAL
        samples = [((), _integers(x)) for x in (*others[-MOST_EXACT:], layouts)]
        if len(others) >= MOST_EXACT and has_room and (guess := fitted(samples)):
            scope = Scope(sizes := guess.sizes_for((), integers) or ())
            formulas = iter(substituted(guess.formulas, scope.symbols))
            general = with_numbers(layouts, lambda _: next(formulas))
            if compiled := _compiled(body, general, is_fixed, scope):
                self.general.append((guess, compiled))
                return compiled, sizes
            self.failures += 1
        if len(self.runs) >= 2 * _MOST_SETTLED:
            return None, ()
        self.runs[layouts] = 0
        return _compiled(body, layouts, is_fixed, None), ()


_families: dict[Any, _Family] = {}


def _integers(layouts: Sequence[Layout]) -> list[int]:
    return [n for x in layouts for n in (*x.shape, *x.strides)]


def _program_for(
    body: Body, layouts: tuple[Layout, ...], is_fixed: tuple[bool, ...]
) -> tuple[Program | None, Sizes]:
    kinds = tuple([(x.dtype, x.ndim) for x in layouts])
    key = body, kinds, is_fixed, threads._count, dtypes._default
    if (family := _families.get(key)) is None:
        if len(_families) >= _MOST_FAMILIES:
            _families.pop(next(iter(_families)), None)
        family = _families[key] = _Family()
    if (found := family.known.get(layouts)) is None:
        if len(family.known) >= _MOST_KNOWN:
            family.known = {x: y for x, y in family.known.items() if x in family.runs}
        found = family.known[layouts] = family.find(body, layouts, is_fixed)
    if layouts in family.runs:
        family.runs[layouts] += 1
    return found


def repeat(body: Body, stacks: Sequence[Stack], counts: Shape, by_turns: bool) -> bool:
    """Call `body` on the arrays at each index of `counts`, of which there are two or more.

    It goes in order, except along the last but one, whose turns must not depend on each other.
    The body is hashable, and uses nothing but its arguments. What it writes overlaps no other.
    False if a check of values has failed: the loop must then be made anew `by_turns`, to handle it.
    """
    rank, (*outer, width, turns) = len(counts), counts
    layouts = tuple([Layout(x.dtype, x.shape[rank:], x.strides[rank:]) for x, _, _ in stacks])
    moves = [Move(x.strides[rank - 1] if mask else 0, shift, mask) for x, shift, mask in stacks]
    program, sizes = _program_for(body, layouts, tuple([not x.stride for x in moves]))
    for index in np.ndindex(*outer) if outer else [()]:
        each = [*zip(*[x[index] for x, _, _ in stacks])]
        if program is None or by_turns or program.not_lowered:
            for rows, turn in itertools.product(each, range(turns)):
                arrays = tuple([x[(turn + y.shift) & y.mask, ...] for x, y in zip(rows, moves)])
                _one_turn(body, program, arrays, sizes)
            continue
        count = threads.get_num_threads()
        for first in range(0, width, count):
            if not program.repeat(each[first : first + count], moves, turns, sizes):
                return False
    return True


def _one_turn(body: Body, program: Program | None, arrays: Any, sizes: Sizes) -> None:
    if program is None:
        return apart((), body, *map(wrap, arrays), passengers=[])
    try:
        return program(arrays, sizes)
    except Stopped as stopped:
        raise stopped.error from None
