"""A sum of products as statements, by whichever plan is expected to take the fewest cycles.

Any dimension may go in the vector lanes. An operand that is not contiguous along it may be packed
first, and a result that is not is transposed afterwards. If it is a summed dimension, each lane
keeps a sum of its own, and a fold adds those up.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from autobit.core.layout import CACHE_LINE, Layout, Shape
from autobit.core.substitution import sampled
from autobit.core.symbols import Sym, is_symbolic, sample_of
from autobit.ir.builders import Statements, copy
from autobit.ir.loops import merge_dims
from autobit.ir.passes.fusion import as_transposition
from autobit.ir.statements import Buffer, Contract, Fold, Ref, Statement
from autobit.targets.llvm.processor import Processor
from autobit.targets.llvm.products import blocking
from autobit.targets.llvm.products.blocking import Product, footprint, packed
from autobit.targets.llvm.products.tiling import choose_tile

_FAR = 1024  # bytes between terms, from which the prefetcher no longer keeps up
_PAGE, _MANY_USES = 4096, 16


class Plan(NamedTuple):
    """`lanes` runs on through the rows of `over`, if there is one, and the gaps between them."""

    lanes: int
    packs: bool = False
    over: int | None = None
    turns: bool = False  # the operand that is broadcast is copied, so that its terms lie in order
    is_reused: bool = False  # so often that packing costs nothing


def plan_contraction(statement: Statement, processor: Processor) -> Statements:
    """What stands for a contraction that has no axes yet: copies, folds and ones that have."""
    action, (left, right), (out,) = statement
    assert type(action) is Contract and type(left) is Ref and type(right) is Ref
    out = out.arranged([*range(len(out.shape)), *[None] * (len(left.shape) - len(out.shape))])
    product = _merged(Product(out.broadcast_to(left.shape), left, right))
    layouts = tuple(x.layout for x in product)
    return _carry_out(product, _best_plan(layouts, action.uses, processor), processor)


def _merged(product: Product) -> Product:
    """The fewest dimensions: those of `out` in the order of its memory, and then the summed."""
    shape, strides = product.out.shape, [x.strides for x in product]
    order = sorted(range(len(shape)), key=lambda dim: -strides[0][dim])
    # Batch dimensions stay apart, since an epilogue may broadcast along one of them.
    apart = tuple(map(int, map(all, zip(*strides))))
    extents, *merged = merge_dims(shape, [*strides, apart], tuple(order))
    return Product(*(x._replace(shape=extents, strides=s) for x, s in zip(product, merged)))


def _plans(product: Product) -> Iterator[Plan]:
    for plan in _choices_of_lanes(product):
        yield plan
        broadcast = [x for x in product[1:] if not x.strides[plan.lanes]]
        if plan.over is None and product.summed and any(map(_has_far_terms, broadcast)):
            yield plan._replace(turns=True)


def _has_far_terms(x: Ref) -> bool:
    return type(x.strides[-1]) is int and abs(x.strides[-1]) >= _FAR


def _choices_of_lanes(product: Product) -> Iterator[Plan]:
    out, left, right = product
    size, shape = out.dtype.itemsize, out.shape
    for dim in reversed(range(len(shape))):
        steps = {left.strides[dim], right.strides[dim]}
        if (is_open := is_symbolic(shape[dim])) and not out.strides[dim]:
            continue
        # The lanes of a complex vector cannot be fetched one by one, nor can those of an open row.
        if (out.dtype.kind != "c" and not is_open) or (size in steps and steps <= {0, size}):
            yield Plan(dim)
        if not steps <= {0, size} or steps == {0}:
            yield Plan(dim, packs=True)
    for over, dim in itertools.permutations([n for n, s in enumerate(out.strides) if s], 2):
        for x, other in (left, right), (right, left):
            if Sym in map(type, (shape[dim], shape[over], x.strides[over])):
                continue
            pitch, rest = divmod(x.strides[over], size)
            is_flat = x.strides[dim] == size and not rest and shape[dim] <= pitch < 2 * shape[dim]
            if is_flat and not (other.strides[over] or other.strides[dim]):
                yield Plan(dim, over=over)


@functools.lru_cache(maxsize=1024)
def _best_plan(layouts: tuple[Layout, ...], uses: Shape, processor: Processor) -> Plan:
    product = Product(*(Buffer(layout).whole for layout in layouts))
    shares = {x.buffer: count for x, count in zip(product[1:], uses)}

    def cycles(plan: Plan) -> float:
        total = 0.0
        for statement in _carry_out(product, plan, processor):
            share = (
                1 if type(statement.action) is Contract else shares.get(next(statement.reads), 1)
            )
            total += _cycles(statement, processor) / share
            if product.out.buffer in statement.writes and as_transposition(statement):
                # The pointwise work that follows can no longer be an epilogue.
                total += sample_of(product.out.distinct.size) * processor.costs.copy
        return total

    def noted(plan: Plan) -> Plan:
        return plan._replace(is_reused=uses[not product.left.strides[plan.lanes]] >= _MANY_USES)

    plans = [*map(noted, _plans(product))]
    costs: dict[int, float] = {}
    for least, n in sorted((_least_cycles(product, x, processor), n) for n, x in enumerate(plans)):
        if least <= min(costs.values(), default=least):
            costs[n] = cycles(plans[n])
    return plans[min(sorted(costs), key=costs.__getitem__)]


def _least_cycles(product: Product, plan: Plan, processor: Processor) -> float:
    """Those of the arithmetic alone, empty lanes included. Costing a whole plan is slow."""
    lanes, extent = processor.lanes(product.out.dtype), product.out.shape[plan.lanes]
    used = lanes if plan.over is not None or is_symbolic(extent) else min(extent, lanes)
    return sample_of(product.out.size) / used / processor.costs.multiply_adds_per_cycle


def _cycles(statement: Statement, processor: Processor) -> float:
    action, inputs, (out,) = statement
    shape, strides = out.shape, [x.strides for x in inputs if type(x) is Ref]
    if any(x.layout.is_symbolic for x in (out, *inputs) if type(x) is Ref):
        inputs, out = sampled((inputs, out))
    costs, cached = processor.costs, processor.l2_bytes
    operands, size = [x for x in inputs if type(x) is Ref], out.dtype.itemsize
    if type(action) is Contract:
        assert action.axes is not None
        axes = action.axes
        rows, layers, columns = (out.shape[dim] for dim in axes)
        terms = operands[0].size // (rows * layers * columns)
        vectors = out.size // columns * -(-columns * size // processor.vector_bytes)
        tile = choose_tile(shape, strides, axes, out.dtype, processor)
        cycles = tile.cycles
        # A tile waits for memory if each term lies on another page of a large operand.
        for x in filter(_has_far_terms, operands):
            matrix = x.arranged([*{*axes}, *range(len(shape), len(x.shape))])
            # Terms that lie whole pages apart compete for few places in the cache.
            most = cached * (1 if x.strides[-1] % _PAGE == 0 else 4)
            lines = tile.height if abs(x.strides[axes.rows]) >= CACHE_LINE else 1
            if lines > 1 or footprint(matrix) > most:
                tiles = -(-rows // tile.height) * -(-columns // tile.width)
                cycles = max(cycles, tiles * lines * costs.cache_miss)
        return cycles * terms + vectors * costs.vector_store
    if type(action) is Fold:
        sums = out.distinct.size * ((size, 0) in zip(operands[0].strides, out.strides))
        return 2 * costs.kernel_start + out.size * costs.copy + sums * costs.horizontal_sum
    in_order = (size, size) in zip(operands[0].strides, out.strides)
    out_of_order = costs.transpose if as_transposition(statement) else costs.gather
    each = costs.copy if in_order else out_of_order
    return costs.kernel_start + out.size * size / 4 * each * (1 + (out.size * size > cached))


def _carry_out(product: Product, plan: Plan, processor: Processor) -> Statements:
    (out, left, right), lanes, size = product, plan.lanes, product.out.dtype.itemsize
    if left.strides[lanes] and not right.strides[lanes]:
        left, right = right, left
    if plan.over is not None:
        yield from blocking.over_gaps(Product(out, left, right), lanes, plan.over, processor)
        return
    cached = processor.l1_bytes if plan.is_reused else processor.l2_bytes
    by_panels = blocking.needs_panels(Product(out, left, right), lanes, processor, cached)
    if plan.turns:
        left = yield from packed(left, len(left.shape) - 1)
    if plan.packs and left.strides[lanes] not in (0, size):
        left = yield from packed(left, lanes)
    if plan.packs and right.strides[lanes] != size and not by_panels:
        right = yield from packed(right, lanes)
    product = Product(out, left, right)
    multiply = blocking.by_panels if by_panels else blocking.by_blocks
    if lanes in product.summed:
        yield from blocking.by_partial_sums(product, lanes, processor)
    elif is_symbolic(out.strides[lanes]) or out.strides[lanes] > 2 * size:
        result = blocking.with_innermost(out.distinct, lanes)
        yield from multiply(product.into(result), lanes, processor)
        yield from copy(out.distinct, result)
    else:
        yield from multiply(product, lanes, processor)
