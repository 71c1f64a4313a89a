"""Pointwise ops, and the ops that only copy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from autobit.core.base import wrap
from autobit.core.dtypes import FROM_NUMPY
from autobit.core.symbols import is_symbolic
from autobit.ir.builders import Statements, apply, copy, fill, number_ref
from autobit.ir.scalar.expression import NotLowered
from autobit.ir.statements import Call, Ref
from autobit.ops.copies.joining import STACK
from autobit.ops.copies.writes import number_as
from autobit.ops.pointwise.kind import Pointwise

_FEW_PARTS = 8


def pointwise(call: Call) -> Statements:
    assert isinstance(call.op, Pointwise)
    # Promotion looks only at a tensor's dtype, and at whether it has dimensions.
    stand_ins = [
        wrap(np.empty((0,) if x.shape else (), x.dtype)) if type(x) is Ref else x
        for x in call.operands
    ]
    dtypes, _ = call.op.typing.apply(call.op.name, stand_ins)
    inputs = [x if type(x) is Ref else number_ref(x, d) for x, d in zip(call.operands, dtypes)]
    return apply(call.results[0], call.op.kernel, inputs, dtypes)


def copy_or_fill(call: Call) -> Statements:
    (source,), (out,) = call.operands, call.results
    if type(source) is Ref:
        return copy(out, source)
    # A fill may be given a target whose elements overlap, which no statement's output may.
    distinct = out.arranged([dim for dim, n in enumerate(out.shape) if out.strides[dim] or not n])
    if distinct.layout.overlaps_itself():
        raise NotLowered("a target that overlaps itself")
    is_safe = is_symbolic(source) and out.dtype.kind == "f" and out.dtype.itemsize > 2
    return fill(distinct, source if is_safe else number_as(source, FROM_NUMPY[out.dtype]))


def _evenly_spaced(parts: Sequence[Ref]) -> Iterator[tuple[Ref, int, int]]:
    """The first, the count and the spacing of each run of like views, as of a loop's stack."""
    start = 0
    while start < len(parts):
        first, count = parts[start], 1
        step = parts[min(start + 1, len(parts) - 1)].offset - first.offset
        while _FEW_PARTS < len(parts) > start + count:
            if parts[start + count] != first._replace(offset=first.offset + count * step):
                break
            count += 1
        yield first, count, step
        start += count


def join(call: Call) -> Statements:
    (out,), dim, start = call.results, call.params["dim"], 0
    for part, count, step in _evenly_spaced(call.operands):
        if call.op is STACK:
            part = part.arranged([*range(dim), None, *range(dim, len(part.shape))])
        target = out.sliced(dim, start, count * part.shape[dim])
        start += count * part.shape[dim]
        if count > 1:
            shape, strides = part.shape, part.strides
            shape, strides = (
                (*shape[:dim], count, *shape[dim:]),
                (*strides[:dim], step, *strides[dim:]),
            )
            target, part = target.split(dim, count), part._replace(shape=shape, strides=strides)
        yield from copy(target, part)
