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

from autobit.core.layout import Layout, Shape
from autobit.ir.builders import Statements, copy
from autobit.ir.loops import merge_dims
from autobit.ir.passes.fusion import as_transposition
from autobit.ir.statements import Buffer, Contract, Fold, Ref, Statement
from autobit.targets.llvm import machine
from autobit.targets.llvm.products import blocking
from autobit.targets.llvm.products.blocking import CACHED_BYTES, Product, footprint, packed
from autobit.targets.llvm.products.tiling import choose_tile

# Cycles for four bytes of a copy that keeps its order, of one by tiles, and of any other.
_COPY, _TRANSPOSE, _GATHER = 0.25, 0.4, 1.3
_CYCLES_TO_STORE_A_VECTOR, _CYCLES_TO_END_A_SUM, _CYCLES_TO_START = 3, 12, 60
_FAR, _CYCLES_FROM_AFAR = 1024, 20


class Plan(NamedTuple):
    """`lanes` runs on through the rows of `over`, if there is one, and the gaps between them."""

    lanes: int
    packs: bool = False
    over: int | None = None


def contract(out: Ref, left: Ref, right: Ref, uses: Shape = (1, 1)) -> Statements:
    """`out` is the product summed over the operands' further dimensions. Sizes of 1 broadcast.

    The program uses each operand in this way `uses` times, and they share a packed copy.
    """
    shape = tuple(map(max, left.shape, right.shape))
    out = out.arranged([*range(len(out.shape)), *[None] * (len(shape) - len(out.shape))])
    product = _merged(Product(*(x.broadcast_to(shape) for x in (out, left, right))))
    layouts = tuple(x.layout for x in product)
    return _carry_out(product, _best_plan(layouts, uses, machine.vector_bytes()))


def _merged(product: Product) -> Product:
    """The fewest dimensions: those of `out` in the order of its memory, and then the summed."""
    shape, strides = product.out.shape, [x.strides for x in product]
    order = sorted(range(len(shape)), key=lambda dim: -strides[0][dim])
    # Batch dimensions stay apart, since an epilogue may broadcast along one of them.
    apart = tuple(map(int, map(all, zip(*strides))))
    extents, *merged = merge_dims(shape, [*strides, apart], tuple(order))
    return Product(*(x._replace(shape=extents, strides=s) for x, s in zip(product, merged)))


def _plans(product: Product) -> Iterator[Plan]:
    out, left, right = product
    size, shape = out.dtype.itemsize, out.shape
    for dim in reversed(range(len(shape))):
        steps = {left.strides[dim], right.strides[dim]}
        # The lanes of a complex vector cannot be fetched one by one.
        if out.dtype.kind != "c" or (size in steps and steps <= {0, size}):
            yield Plan(dim)
        if not steps <= {0, size} or steps == {0}:
            yield Plan(dim, packs=True)
    for over, dim in itertools.permutations([n for n, s in enumerate(out.strides) if s], 2):
        for x, other in (left, right), (right, left):
            pitch, rest = divmod(x.strides[over], size)
            is_flat = x.strides[dim] == size and not rest and shape[dim] <= pitch < 2 * shape[dim]
            if is_flat and not (other.strides[over] or other.strides[dim]):
                yield Plan(dim, over=over)


@functools.lru_cache(maxsize=1024)
def _best_plan(layouts: tuple[Layout, ...], uses: Shape, vector_bytes: int) -> Plan:
    product = Product(*(Buffer(layout).whole for layout in layouts))
    shares = {x.buffer: count for x, count in zip(product[1:], uses)}

    def cycles(plan: Plan) -> float:
        total = 0.0
        for statement in _carry_out(product, plan):
            share = (
                1 if type(statement.action) is Contract else shares.get(next(statement.reads), 1)
            )
            total += _cycles(statement, vector_bytes) / share
            if product.out.buffer in statement.writes and as_transposition(statement):
                # The pointwise work that follows can no longer be an epilogue.
                total += product.out.distinct.size * _COPY
        return total

    return min(_plans(product), key=cycles)


def _cycles(statement: Statement, vector_bytes: int) -> float:
    action, inputs, (out,) = statement
    operands, size = [x for x in inputs if type(x) is Ref], out.dtype.itemsize
    if type(action) is Contract:
        axes, strides = action.axes, [x.strides for x in operands]
        rows, layers, columns = (out.shape[dim] for dim in axes)
        terms = operands[0].size // (rows * layers * columns)
        vectors = out.size // columns * -(-columns * size // vector_bytes)
        tile = choose_tile(out.shape, strides, axes, out.dtype, vector_bytes)
        cycles = tile.cycles
        # A tile waits for memory if each term lies on another page of a large operand.
        if any(abs(x.strides[-1]) >= _FAR and footprint(x) > 4 * CACHED_BYTES for x in operands):
            cycles = max(
                cycles, -(-rows // tile.height) * -(-columns // tile.width) * _CYCLES_FROM_AFAR
            )
        return cycles * terms + vectors * _CYCLES_TO_STORE_A_VECTOR
    if type(action) is Fold:
        sums = out.distinct.size * ((size, 0) in zip(operands[0].strides, out.strides))
        return 2 * _CYCLES_TO_START + out.size * _COPY + sums * _CYCLES_TO_END_A_SUM
    in_order = (size, size) in zip(operands[0].strides, out.strides)
    each = _COPY if in_order else _TRANSPOSE if as_transposition(statement) else _GATHER
    return _CYCLES_TO_START + out.size * size / 4 * each * (1 + (out.size * size > CACHED_BYTES))


def _carry_out(product: Product, plan: Plan) -> Statements:
    (out, left, right), lanes, size = product, plan.lanes, product.out.dtype.itemsize
    if left.strides[lanes] and not right.strides[lanes]:
        left, right = right, left
    if plan.over is not None:
        yield from blocking.over_gaps(Product(out, left, right), lanes, plan.over)
        return
    by_panels = blocking.needs_panels(Product(out, left, right), lanes)
    if plan.packs and left.strides[lanes] not in (0, size):
        left = yield from packed(left, lanes)
    if plan.packs and right.strides[lanes] != size and not by_panels:
        right = yield from packed(right, lanes)
    product = Product(out, left, right)
    multiply = blocking.by_panels if by_panels else blocking.by_blocks
    if lanes in product.summed:
        yield from blocking.by_partial_sums(product, lanes)
    elif out.strides[lanes] > 2 * size:
        result = blocking.with_innermost(out.distinct, lanes)
        yield from multiply(product.into(result), lanes)
        yield from copy(out.distinct, result)
    else:
        yield from multiply(product, lanes)
