"""The matrix product of eager mode: a contraction whose sizes are all symbols, so none compiles."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autobit.core import subnormals
from autobit.core.layout import CACHE_LINE, Array, Layout, Shape, allocator, broadcast_strides
from autobit.core.symbols import Scope, evaluator, text_of
from autobit.ir.loops import Axes, merge_dims
from autobit.ir.scalar.expression import NotLowered
from autobit.targets.llvm import machine, transposition
from autobit.targets.llvm.eager import BoundKernel
from autobit.targets.llvm.loops import Access, Store
from autobit.targets.llvm.processor import Processor, current_processor
from autobit.targets.llvm.products import contraction

# In multiply-adds of single precision. With fewer, a second core costs more than it gives.
_WORK_PER_THREAD = 1 << 18
_WORK_OF_TURNING = 16  # an element
_SAMPLE = [64] * 15


class _Kernel(BoundKernel):
    def __init__(self, code: Any, layouts: Sequence[Layout], sizes: Shape, work: int) -> None:
        address, extent = code
        self._extent, self._sizes = evaluator(extent)(sizes), sizes
        super().__init__(address, layouts, work // _WORK_PER_THREAD)

    def shared_by(self, count: int) -> tuple[int, int, Sequence[int]]:
        return self._extent, -(-self._extent // count), self._sizes


def general_product(dtype: np.dtype[Any], bits: Shape, rank: int) -> contraction.Contraction:
    """Its sizes: those of `rank` batch dimensions and of the matrices, then the open strides."""
    symbols, size = iter(Scope(_SAMPLE, is_strict=True).symbols), dtype.itemsize

    def some(count: int) -> tuple[Any, ...]:
        return tuple([next(symbols) for _ in range(count)])

    extents, depth = (1, *some(rank + 2)), some(1)
    a = 0, *some(rank + 1), 0, *some(1)
    b = 0, *some(rank), 0, size, *some(1)
    out = 0, *some(rank + 1), size
    accesses = [Access(dtype, strides) for strides in (a, b, out)]
    stores = [Store(2, contraction.product(dtype, *bits))]
    return contraction.Contraction(extents, depth, Axes(rank + 1, 0, rank + 2), accesses, stores)


@functools.cache
@subnormals.kept()
def _multiplier(dtype: np.dtype[Any], bits: Shape, rank: int, processor: Processor) -> Any:
    spec = general_product(dtype, bits, rank)
    address = machine.address_of(contraction.emit_contraction(spec, processor))
    return address, text_of(contraction.outer_extent(spec, processor))


@functools.cache
def _turner(size: int, rank: int, processor: Processor) -> Any:
    """Its sizes: the extents, and then the open strides of each side."""
    symbols, count = Scope(_SAMPLE, is_strict=True).symbols, rank + 2
    extents, source, target = symbols[:count], symbols[count:], symbols[2 * count - 1 :]
    strides = (*source[:rank], size, source[rank]), (*target[: rank + 1], size)
    side = transposition.tile_size(_SAMPLE[0], size, processor)
    counts = (*extents[:-2], *((n + side - 1) // side for n in extents[-2:]))
    code = transposition.emit_transposition(counts, extents, strides, size, side)
    return machine.address_of(code), text_of(counts[0])


def _batches(layouts: Sequence[Layout]) -> list[Shape]:
    """No batch dimensions or two, the longer first: their sizes, then each layout's strides."""
    batch = layouts[-1].shape[:-2]
    strides = [broadcast_strides(x, (*batch, *x.shape[-2:]))[:-2] for x in layouts]
    counts, *steps = merge_dims(batch, strides, None)
    if len(counts) > 2:
        raise NotLowered("a layout that BLAS serves better")
    loops = sorted([*zip(counts, *steps), (1, *[0] * len(steps))], reverse=True)[:2]
    return [*zip(*loops)] if math.prod(counts) > 1 else [()] * (1 + len(steps))


class Product:
    """Writes `a @ b` to `out`, which is dense within a row. No size may be 0.

    Making one may raise `NotLowered`.
    """

    def __init__(self, a: Layout, b: Layout, out: Layout) -> None:
        size, processor, (depth, columns) = a.dtype.itemsize, current_processor(), b.shape[-2:]
        is_turned = b.strides[-1] != size
        if processor.vector_bytes < 32 or size not in b.strides[-2:]:
            raise NotLowered("a layout or a processor that BLAS serves better")
        self._turn = None
        if is_turned:
            # An odd count of cache lines in a row spreads a column over all of the cache.
            pitch = (-(-columns * size // CACHE_LINE) | 1) * CACHE_LINE // size
            room = Layout.dense(b.dtype, (*b.shape[:-1], pitch))
            given, b = b, room.replace(shape=b.shape, bits=b.bits)
            counts, source, target = _batches((given, b))
            sizes = (*counts, depth, columns, *source, given.strides[-1], *target, b.strides[-2])
            code = _turner(size, len(counts), processor)
            turn = _Kernel(code, (given, b), sizes, b.size * _WORK_OF_TURNING)
            self._turn = allocator(room), turn
        counts, left, right, result = _batches((a, b, out))
        sizes = (*counts, *out.shape[-2:], depth, *left, *a.strides[-2:])
        sizes += (*right, b.strides[-2], *result, out.strides[-2])
        work = out.size * depth * size // (2 if a.dtype.kind == "c" else 4)
        code = _multiplier(a.dtype, (a.bits, b.bits), len(counts), processor)
        self._multiply = _Kernel(code, (a, b, out), sizes, work)

    def run(self, arrays: tuple[Array, ...]) -> bool:
        if self._turn is not None:
            (a, b, out), (allocate, turn) = arrays, self._turn
            arrays = a, allocate(), out
            turn.run((b, arrays[1]))
        return self._multiply.run(arrays)
