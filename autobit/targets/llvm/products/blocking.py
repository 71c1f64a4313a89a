"""The ways to take a sum of products, once it is settled which dimension is in the lanes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autobit.core.layout import memory_order
from autobit.core.symbols import is_symbolic, sample_of
from autobit.ir.builders import Statements, copy, fold
from autobit.ir.loops import Axes, merge_dims
from autobit.ir.scalar.expression import identity
from autobit.ir.statements import Contract, Ref, Statement, temporary
from autobit.targets.llvm.processor import Processor
from autobit.targets.llvm.products.tiling import (
    MOST_ROWS,
    choose_tile,
    footprint_of,
    panel_columns,
    pieces,
    usual,
)

_FEWEST_TERMS = 256
_MOST_PARTIAL_SUMS = 128
_MOST_LAYERS = 5


class Product(NamedTuple):
    """All three have one shape, and `out` steps along just the dimensions that are not summed."""

    out: Ref
    left: Ref
    right: Ref

    def each(self, view: Callable[[Ref], Ref]) -> Product:
        return Product(*map(view, self))

    def into(self, out: Ref) -> Product:
        return self._replace(out=out.broadcast_to(self.out.shape))

    @property
    def summed(self) -> list[int]:
        steps = zip(self.out.shape, self.out.strides)
        return [dim for dim, (size, stride) in enumerate(steps) if size > 1 and not stride]


def with_innermost(x: Ref, dim: int) -> Ref:
    """A temporary like `x`, but that one dimension is contiguous."""
    order = memory_order(x.shape, [x.strides]) or range(len(x.shape))
    outer = [other for other in order if other != dim]
    return temporary(x.shape, x.dtype, [*outer, dim])._replace(bits=x.bits)


def footprint(x: Ref) -> int:
    return footprint_of(x.shape, x.strides, x.dtype.itemsize)


def packed(x: Ref, dim: int) -> Statements:
    """Returns a copy of `x` in which one dimension is contiguous."""
    size, source = x.dtype.itemsize, x.distinct.with_size(dim, x.shape[dim])
    # Windows overlap, so what is copied is the stretch of memory that they slide over.
    within = [n for n, s in enumerate(x.strides) if 0 < s < x.strides[dim] and not s % size]
    stretch = 1 + sum((x.shape[n] - 1) * x.strides[n] // size for n in within)
    if sample_of(stretch) >= sample_of(math.prod(x.shape[n] for n in within)):
        within, stretch = [], 1
    shape = [1 if n in within else extent for n, extent in enumerate(source.shape)]
    source = source._replace(shape=(*shape, stretch), strides=(*source.strides, size))
    target = with_innermost(source, dim)
    yield from copy(target, source)
    *strides, step = target.broadcast_to(target.shape).strides
    for n in within:
        strides[n] = x.strides[n] // size * step
    return target._replace(shape=x.shape, strides=tuple(strides))


def at_once(product: Product, lanes: int, processor: Processor) -> Statements:
    """One contraction, on the axes that make the best tile."""
    summed, (shape, dtype) = product.summed, (product.out.shape, product.out.dtype)
    kept = [dim for dim in range(len(shape)) if dim not in summed]
    # A first dimension of size 1 stands in for an axis that is not needed.
    out, *operands = product.each(lambda x: x.arranged([None, *kept]))
    columns, strides = 1 + kept.index(lanes), [x.strides for x in operands]
    others = [dim for dim, size in enumerate(out.shape) if size > 1 and dim != columns]
    pairs = [(rows, 0) for rows in others or [0]]
    pairs += [
        x for x in itertools.permutations(others, 2) if usual(out.shape[x[1]]) <= _MOST_LAYERS
    ]

    def cycles(axes: Axes) -> float:
        tile = choose_tile(out.shape, strides, axes, dtype, processor)
        return tile.cycles / sample_of(out.shape[axes.rows] * out.shape[axes.layers])

    axes = min((Axes(*pair, columns) for pair in pairs), key=cycles)
    depth, *steps = merge_dims(shape, [x.strides for x in product[1:]], tuple(summed))
    inputs = [
        x._replace(shape=x.shape + depth, strides=x.strides + more)
        for x, more in zip(operands, steps)
    ]
    yield Statement(Contract(axes=axes), tuple(inputs), (out,))


def by_blocks(product: Product, lanes: int, processor: Processor) -> Statements:
    """Long sums over operands that exceed the cache are taken in blocks, and those added up."""
    total, size = product.out.distinct, sum(map(footprint, product[1:]))
    terms = product.out.size // total.size
    if is_symbolic(terms) or size < processor.l2_bytes or terms < 2 * _FEWEST_TERMS:
        yield from at_once(product, lanes, processor)
        return
    # The partial sums take no more room than a quarter of the operands.
    most = min(terms // _FEWEST_TERMS, size // max(processor.l1_bytes, 4 * footprint(total)))
    dim = product.summed[0]
    extent = product.out.shape[dim]
    least = -(-extent // max(most, 1))
    length = next((n for n in range(least, 2 * least) if extent % n == 0), least)
    if length == extent:
        yield from at_once(product, lanes, processor)
        return
    order = [dim, *(n for n in range(len(total.shape) + 1) if n != dim)]
    total = total.split(dim, 1).arranged(order)
    lanes = order.index(lanes + (lanes > dim))
    partial = total._replace(
        shape=(-(-extent // length), *total.shape[1:]), strides=(1 << 62, *total.strides[1:])
    )
    partial, first = with_innermost(partial, lanes), 0
    for run, count in pieces(extent, length):
        part = Product(
            *(
                x.sliced(dim, first * length, count * run).split(dim, count).arranged(order)
                for x in product
            )
        )
        yield from at_once(part.into(partial.sliced(0, first, count)), lanes, processor)
        first += count
    yield from fold(total, np.add, identity, [partial], partial.shape)


def needs_panels(product: Product, lanes: int, processor: Processor, cached: int) -> bool:
    """Whether one row of tiles after another would read more of `right` than a cache holds."""
    out, left, right = product
    width = out.shape[lanes]
    is_narrow = is_symbolic(width) or width <= panel_columns(out.dtype, processor)
    if left.strides[lanes] or not out.strides[lanes] or is_narrow:
        return False
    rows = math.prod(n for n, s, t in zip(out.shape, out.strides, right.strides) if s and not t)
    read = footprint(right.arranged([lanes, *product.summed]))
    return sample_of(rows) > MOST_ROWS and read > cached


def by_panels(product: Product, lanes: int, processor: Processor) -> Statements:
    """Cut the lanes into panels of one tile's width, each of which is packed to stay in cache."""
    start = 0
    for width, count in pieces(
        product.out.shape[lanes], panel_columns(product.out.dtype, processor)
    ):
        part = Product(
            *(x.sliced(lanes, start, count * width).split(lanes, count) for x in product)
        )
        source = part.right.distinct.with_size(lanes + 1, width)
        inner = [dim for dim in range(len(source.shape)) if dim not in (lanes, lanes + 1)]
        panels = temporary(source.shape, source.dtype, [lanes, *inner, lanes + 1])
        yield from copy(panels := panels._replace(bits=source.bits), source)
        part = part._replace(right=panels.broadcast_to(part.out.shape))
        yield from by_blocks(part, lanes + 1, processor)
        start += count * width


def by_partial_sums(product: Product, lanes: int, processor: Processor) -> Statements:
    """The lanes lie along a summed dimension: each keeps a sum, and a fold adds those up."""
    count, fit = product.out.shape[lanes], processor.lanes(product.out.dtype)
    widths = [n for n in range(2, _MOST_PARTIAL_SUMS + 1) if count % n == 0] or [count]
    width = max(widths, key=lambda n: (n / -(-n // fit), n == count, -n))
    product = product.each(lambda x: x.split(lanes, count // width))
    total = product.out.distinct
    partial = with_innermost(total.with_size(lanes + 1, width), lanes + 1)
    yield from by_blocks(product.into(partial), lanes + 1, processor)
    yield from fold(total, np.add, identity, [partial], partial.shape)


def over_gaps(product: Product, lanes: int, over: int, processor: Processor) -> Statements:
    """Short rows fill the lanes badly, so they run on as one. The sums in the gaps are dropped."""
    out, pitch = product.out.distinct, product.right.strides[over]
    length = (out.shape[over] - 1) * pitch // out.dtype.itemsize + out.shape[lanes]
    product = product.each(lambda x: x.with_size(over, 1).with_size(lanes, length))
    wide = with_innermost(product.out.distinct, lanes)
    yield from at_once(product.into(wide), lanes, processor)
    strides = tuple(pitch if dim == over else step for dim, step in enumerate(wide.strides))
    yield from copy(out, wide._replace(shape=out.shape, strides=strides))
