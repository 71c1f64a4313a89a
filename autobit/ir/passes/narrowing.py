"""Compute no more of a temporary than is read, such as one part of the gradient of a `cat`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from autobit.ir.statements import Apply, Buffer, Contract, Fold, Ref, Statement

_Box = list[tuple[int, int]]  # the first index and the last, in each dimension


def narrow_to_what_is_read(statements: Sequence[Statement]) -> list[Statement]:
    writes = Counter(x for statement in statements for x in statement.writes)
    # None is for a statement that may reach beyond its Ref, as by an index.
    reads: defaultdict[Buffer, list[Ref | None]] = defaultdict(list)
    narrowed = []
    for statement in reversed(statements):
        kind = type(statement.action)
        if kind in (Apply, Contract) and statement.overwrites:
            (buffer,) = statement.writes
            if buffer.is_temporary and writes[buffer] == 1:
                statement = _narrowed(statement, reads[buffer])
        for x in statement.inputs:
            if type(x) is Ref:
                reads[x.buffer].append(x if kind in (Apply, Contract, Fold) else None)
        narrowed.append(statement)
    return narrowed[::-1]


def _narrowed(statement: Statement, reads: list[Ref | None]) -> Statement:
    action, inputs, (out,) = statement
    if out.layout.is_symbolic or type(out.offset) is not int or not reads:
        return statement
    boxes = []
    for read in reads:
        if read is None or (box := _box_in(out, read)) is None:
            return statement
        boxes.append(box)
    for dim, bounds in enumerate(zip(*boxes)):
        first, last = min(x for x, _ in bounds), max(x for _, x in bounds)
        if (count := last + 1 - first) < out.shape[dim]:
            out = out.sliced(dim, first, count)
            inputs = tuple([x.sliced(dim, first, count) if type(x) is Ref else x for x in inputs])
    return Statement(action, inputs, (out,))


def _box_in(whole: Ref, part: Ref) -> _Box | None:
    """The indices of a dense view that another one reads, if that is a plain slice of it."""
    if part.layout.is_symbolic or type(part.offset) is not int or part.dtype != whole.dtype:
        return None
    if part[1:5] == whole[1:5] or whole.offset:
        return None
    steps = [(stride, n) for n, stride in zip(part.shape, part.strides) if stride and n > 1]
    counts, offset = dict(steps), part.offset
    if len(counts) < len(steps):
        return None
    box = [(0, 0)] * len(whole.shape)
    for dim in sorted(range(len(box)), key=lambda dim: -whole.strides[dim]):
        if (size := whole.shape[dim]) > 1:
            first, offset = divmod(offset, whole.strides[dim])
            box[dim] = first, first + counts.pop(whole.strides[dim], 1) - 1
            if not 0 <= first <= box[dim][1] < size:
                return None
    return None if counts or offset else box
