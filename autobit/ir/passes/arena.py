"""Give each temporary a place in one arena, reusing the places of those that are done with."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from autobit.core.layout import CACHE_LINE
from autobit.ir.statements import Buffer
from autobit.ir.steps import Step


def _padded(size: int) -> int:
    # The extra line keeps arrays of a power-of-two size from falling on the same cache sets.
    return (-(-size // CACHE_LINE) + (size >= 4096 or not size)) * CACHE_LINE


def taken_over(steps: Sequence[Step]) -> dict[Buffer, Buffer]:
    """The temporaries that take the place of an operand which is done with, and so is in the cache.

    Each has the first buffer to lie there.
    """
    first_step = {x.buffer: n for n, step in reversed([*enumerate(steps)]) for x in step.refs}
    last_step = {x.buffer: n for n, step in enumerate(steps) for x in step.refs}
    homes: dict[Buffer, Buffer] = {}
    for n, step in enumerate(steps):
        for new, old in step.in_place:
            is_free = last_step[old] == n == first_step[new] and new not in homes
            spans = {x.layout.span for x in (new, old)}  # a set compares formulas with no guard
            if is_free and len(spans) == 1 and new.is_temporary and old.is_temporary:
                homes[new], last_step[old] = homes.get(old, old), -1
    return homes


def plan_arena(
    uses: Sequence[Iterable[Buffer]], room_for: Callable[[Any], int] = int
) -> tuple[dict[Buffer, int], int]:
    """From the buffers that each step touches: each temporary's offset, and the arena's size.

    `room_for` gives the bytes to set aside for a span, which may be a formula.
    """
    steps = [[x for x in dict.fromkeys(buffers) if x.is_temporary] for buffers in uses]
    last_step = {buffer: n for n, buffers in enumerate(steps) for buffer in buffers}
    offsets: dict[Buffer, int] = {}
    gaps: list[tuple[int, int]] = []
    size = 0
    for n, buffers in enumerate(steps):
        for buffer in buffers:
            if buffer not in offsets:
                need = _padded(room_for(buffer.layout.span))
                offsets[buffer] = _take(gaps, need, size)
                size = max(size, offsets[buffer] + need)
        for buffer in buffers:
            if last_step[buffer] == n:
                _give_back(
                    gaps, offsets[buffer], offsets[buffer] + _padded(room_for(buffer.layout.span))
                )
    return offsets, size


def _take(gaps: list[tuple[int, int]], need: int, size: int) -> int:
    """The start of the tightest gap that fits; failing that, of new room at the end."""
    fitting = [(end - start, n) for n, (start, end) in enumerate(gaps) if end - start >= need]
    if not fitting:
        return gaps.pop()[0] if gaps and gaps[-1][1] == size else size
    _, n = min(fitting)
    start, end = gaps[n]
    gaps[n : n + 1] = [(start + need, end)] if start + need < end else []
    return start


def _give_back(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    n = bisect.bisect(gaps, (start, end))
    if n < len(gaps) and gaps[n][0] == end:
        end = gaps.pop(n)[1]
    if n and gaps[n - 1][1] == start:
        n, start = n - 1, gaps.pop(n - 1)[0]
    gaps.insert(n, (start, end))
