"""Gather statements into groups, each of which becomes one loop nest.

A statement moves up into the latest group that it depends on, if both visit as many elements and
every buffer that one writes and the other touches is visited by both in the same order. Then each
iteration depends on itself alone, and values can pass in registers. Failing that, it joins the
last group on the same terms, if the two read the same memory.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from autobit.core.layout import Shape, memory_order
from autobit.core.symbols import exact_quotient
from autobit.ir.loops import merge_dims
from autobit.ir.passes.regions import are_apart
from autobit.ir.scalar.expression import identity
from autobit.ir.statements import (
    Apply,
    Buffer,
    Check,
    Contract,
    Eager,
    Fold,
    IndexedCopy,
    Ref,
    Repeat,
    Statement,
)

# Larger groups run out of registers, and are seldom alike enough to share a kernel.
_MOST_STATEMENTS = 20
_SMALLEST_TILE = 4


@dataclass(eq=False)
class Group:
    """Statements whose Refs all have the shape `extents`, outermost loop first."""

    extents: Shape
    statements: list[Statement] = field(default_factory=list)

    @property
    def kind(self) -> type:
        return type(self.statements[0].action)


def fuse(statements: Sequence[Statement]) -> list[Group]:
    groups: list[Group] = []
    last_write: dict[Buffer, int] = {}
    last_use: dict[Buffer, int] = {}
    last_failure = -1
    for statement in statements:
        after = [last_write.get(x, -1) for x in statement.reads]
        after += [last_use.get(x, -1) for x in statement.writes]
        if not all(x.is_temporary for x in statement.writes):
            # What raises must find the memory outside as eager mode would have left it.
            after.append(last_failure)
        place, group = max(after, default=-1), _alone(statement)
        if place < 0 or not _join(groups[place], group):
            is_sibling = place < len(groups) - 1 and _share_a_stream(groups[-1], group)
            if not (is_sibling and _join(groups[-1], group)):
                groups.append(group)
            place = len(groups) - 1
        if statement.may_fail:
            last_failure = place
        last_write.update(dict.fromkeys(statement.writes, place))
        for buffer in (*statement.reads, *statement.writes):
            last_use[buffer] = max(place, last_use.get(buffer, -1))
    return groups


def _share_a_stream(*groups: Group) -> bool:
    """Whether pointwise groups read through the same buffer, which one pass would fetch once."""
    first, second = (
        {
            x.buffer
            for member in group.statements
            for x in member.inputs
            if type(x) is Ref and all(x.strides)
        }
        for group in groups
    )
    return all(group.kind is Apply for group in groups) and not first.isdisjoint(second)


def _refs(statement: Statement) -> list[Ref]:
    return [x for x in (*statement.outputs, *statement.inputs) if type(x) is Ref]


def _reshaped(statement: Statement, extents: Shape, strides: Sequence[Shape]) -> Statement:
    """The statement with other loops, given the strides of each of `_refs` along them."""
    steps = iter(strides)
    outputs, inputs = (
        tuple([Ref(*x[:3], extents, next(steps), x.bits) if type(x) is Ref else x for x in side])
        for side in (statement.outputs, statement.inputs)
    )
    return Statement(statement.action, inputs, outputs)  # type: ignore[arg-type]


def _alone(statement: Statement) -> Group:
    kind, refs = type(statement.action), _refs(statement)
    if kind in (Eager, Repeat, Contract):
        return Group(refs[0].shape if kind is Contract else (), [statement])
    strides = [x.strides for x in refs]
    # A fold follows the memory of its input. A scatter keeps the order of its indices.
    order = memory_order(refs[0].shape, strides[1:] + strides[:1] if kind is Fold else strides)
    extents, *merged = merge_dims(refs[0].shape, strides, None if kind is IndexedCopy else order)
    return Group(extents, [_reshaped(statement, extents, merged)])


def as_transposition(statement: Statement) -> tuple[Ref, Ref] | None:
    """The two sides of a plain copy that is best done in square tiles, if this is one.

    The source is contiguous along the last dimension but one, and the target along the last.
    """
    action, refs = statement.action, _refs(statement)
    if type(action) is not Apply or action.formula is not identity or len(refs) != 2:
        return None
    (out, source), size = refs, refs[0].dtype.itemsize
    is_plain = (source.dtype, source.bits) == (out.dtype, out.bits) and size in (4, 8)
    if not is_plain or (size, size) in zip(source.strides, out.strides):
        return None
    out, source = _refs(_alone(statement).statements[0])
    if out.strides[-1] != size or size not in source.strides[:-1]:
        return None
    across, last = source.strides.index(size), len(out.shape) - 1
    if any(type(n) is int and n < _SMALLEST_TILE for n in (out.shape[across], out.shape[last])):
        return None
    dims = [*(dim for dim in range(last) if dim != across), across, last]
    return source.arranged(dims), out.arranged(dims)


def _common_extents(first: Shape, second: Shape) -> Shape | None:
    """The fewest loops that split both nests, if they have as many elements and any do."""
    left, right = ([n for n in x if n != 1] for x in (first, second))
    extents = []
    while left and right:
        if exact_quotient(left[-1], right[-1]) is None:
            left, right = right, left
        if (rest := exact_quotient(left.pop(), right[-1])) is None:
            return None
        extents.append(right.pop())
        left += [rest] * (rest != 1)
    return None if left or right else tuple(extents[::-1]) or (1,)


def _split(statement: Statement, extents: Shape) -> Statement:
    """The statement on loops that split its own."""
    refs = _refs(statement)
    if refs[0].shape == extents:
        return statement
    own, dim, covered = refs[0].shape, len(refs[0].shape) - 1, 1
    columns = []
    for extent in reversed(extents):
        if extent > 1 and covered == own[dim]:
            dim, covered = dim - 1, 1
        columns.append([x.strides[dim] * covered if extent > 1 else 0 for x in refs])
        covered *= extent
    return _reshaped(statement, extents, list(zip(*reversed(columns))))


def _join(group: Group, newcomer: Group) -> bool:
    """Add a lone statement to a group, if that is sound."""
    takes = (Apply,) if group.kind is Contract else (Apply, Fold)
    if group.kind in (IndexedCopy, Check, Repeat, Eager) or newcomer.kind not in takes:
        return False
    if len(group.statements[0].outputs) > 1 or len(newcomer.statements[0].outputs) > 1:
        return False
    if as_transposition(group.statements[0]) or as_transposition(newcomer.statements[0]):
        return False
    extents = _common_extents(group.extents, newcomer.extents)
    if extents is None or len(group.statements) >= _MOST_STATEMENTS:
        return False
    members = group.statements
    if group.kind is Contract:
        if math.prod(extents) > 1 and extents != tuple([n for n in group.extents if n > 1]):
            return False
        extents = group.extents
    else:
        members = [_split(member, extents) for member in members]
    statement = _split(newcomer.statements[0], extents)
    # Filling another part of a buffer is no reason to join, unless a value is passed on too.
    is_fed = not {x for member in members for x in member.writes}.isdisjoint(statement.reads)
    if not all(_same_order(member, statement, is_fed) for member in members):
        return False
    group.extents, group.statements = extents, [*members, statement]
    return True


def _same_order(first: Statement, second: Statement, by_parts: bool) -> bool:
    """Whether two statements on the same loops meet only within one iteration."""
    for writer, other in (first, second), (second, first):
        (out,) = writer.outputs
        for ref in _refs(other):
            if ref.buffer is out.buffer:
                folded = type(writer.action) is Fold or (
                    ref is other.outputs[0] and type(other.action) is Fold
                )
                # The operands of a contraction have further dimensions, so they never match.
                if folded or not (ref[:5] == out[:5] or (by_parts and are_apart(ref, out))):
                    return False
    return True
