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
from autobit.ir.scalar.expression import NotLowered, identity
from autobit.targets.llvm import machine, transposition
from autobit.targets.llvm.eager import BoundKernel, Loop
from autobit.targets.llvm.loops import Access, Store
from autobit.targets.llvm.processor import Processor, current_processor
from autobit.targets.llvm.products import contraction
from autobit.targets.llvm.products.tiling import panel_columns

# In multiply-adds of single precision. With fewer, a second core costs more than it gives.
_WORK_PER_THREAD = 1 << 18
_WORK_OF_TURNING = 16  # an element
_SHALLOWEST = 256  # of a block, so that its tiles repay storing
_LEAST_REGISTER_BYTES = 512  # as AVX and NEON have
_ALL = slice(None)
_SAMPLE = [64] * 15


class _Kernel(BoundKernel):
    def __init__(self, code: Any, layouts: Sequence[Layout], sizes: Shape, work: int) -> None:
        address, extent = code
        self._extent, self._sizes = evaluator(extent)(sizes), sizes
        super().__init__(address, layouts, work // _WORK_PER_THREAD)

    def shared_by(self, count: int) -> tuple[int, int, Sequence[int]]:
        return self._extent, -(-self._extent // count), self._sizes


def general_product(
    dtype: np.dtype[Any], bits: Shape, rank: int, adds: bool = False
) -> contraction.Contraction:
    """Its sizes: those of `rank` batch dimensions and of the matrices, then the open strides."""
    symbols, size = iter(Scope(_SAMPLE, is_strict=True).symbols), dtype.itemsize

    def some(count: int) -> tuple[Any, ...]:
        return tuple([next(symbols) for _ in range(count)])

    extents, depth = (1, *some(rank + 2)), some(1)
    a = 0, *some(rank + 1), 0, *some(1)
    b = 0, *some(rank), 0, size, *some(1)
    out = 0, *some(rank + 1), size
    accesses = [Access(dtype, strides) for strides in (a, b, out)]
    stores = [Store(2, contraction.product(dtype, *bits), np.add if adds else None)]
    return contraction.Contraction(extents, depth, Axes(rank + 1, 0, rank + 2), accesses, stores)


@functools.cache
@subnormals.kept()
def _multiplier(
    dtype: np.dtype[Any], bits: Shape, rank: int, adds: bool, processor: Processor
) -> Any:
    spec = general_product(dtype, bits, rank, adds)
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


def _packer(b: Layout, room: Layout, processor: Processor) -> BoundKernel:
    b, size = b.replace(bits=0), b.itemsize
    if b.strides[-1] == size:
        return Loop(b.shape, None, (b, room), identity, (b.dtype,))
    counts, source, target = _batches((b, room))
    sizes = (*counts, *b.shape[-2:], *source, b.strides[-1], *target, room.strides[-2])
    code = _turner(size, len(counts), processor)
    return _Kernel(code, (b, room), sizes, b.size * _WORK_OF_TURNING)


def _block(a: Layout, b: Layout, out: Layout, adds: bool, processor: Processor) -> BoundKernel:
    counts, left, right, result = _batches((a, b, out))
    sizes = (*counts, *out.shape[-2:], b.shape[-2], *left, *a.strides[-2:])
    sizes += (*right, b.strides[-2], *result, out.strides[-2])
    work = out.size * b.shape[-2] * a.itemsize // (2 if a.dtype.kind == "c" else 4)
    code = _multiplier(a.dtype, (a.bits, b.bits), len(counts), adds, processor)
    return _Kernel(code, (a, b, out), sizes, work)


def _cuts(total: int, most: int, multiple: int) -> list[slice]:
    each = -(-total // (-(-total // most) * multiple)) * multiple
    return [slice(n, min(n + each, total)) for n in range(0, total, each)]


def _part(x: Layout, rows: slice, columns: slice) -> Layout:
    sizes = (len(range(n)[cut]) for n, cut in zip(x.shape[-2:], (rows, columns)))
    return x.replace(shape=(*x.shape[:-2], *sizes))


class Product:
    """Writes `a @ b` to `out`, which is dense within a row. No size may be 0.

    A `b` that exceeds the cache is taken block by block. Making one may raise `NotLowered`.
    """

    def __init__(self, a: Layout, b: Layout, out: Layout) -> None:
        size, processor, (depth, columns) = a.itemsize, current_processor(), b.shape[-2:]
        if (
            processor.vector_bytes * processor.vector_registers < _LEAST_REGISTER_BYTES
            or size not in b.strides[-2:]
        ):
            raise NotLowered("a layout or a processor that BLAS serves better")
        fitting, panel = processor.l2_bytes // size, panel_columns(a.dtype, processor)
        # Where each term of `a` has a cache line of its own, a long run of them does not fit.
        is_scattered = a.strides[-1] > CACHE_LINE and depth * columns > fitting
        deepest = _SHALLOWEST // 2 if is_scattered else max(fitting // columns, _SHALLOWEST)
        depths = _cuts(depth, deepest, processor.lanes(a.dtype))
        widths = _cuts(columns, max(fitting // depths[0].stop, panel), panel)
        self._allocate, room = None, b
        if b.strides[-1] != size or len(depths) * len(widths) > 1:
            # An odd count of cache lines in a row spreads a column over all of the cache.
            pitch = (-(-widths[0].stop * size // CACHE_LINE) | 1) * CACHE_LINE // size
            room = Layout.dense(b.dtype, (*b.shape[:-2], depths[0].stop, pitch))
            self._allocate = allocator(room)

        @functools.cache
        def kernels(part: Layout, adds: bool) -> tuple[BoundKernel | None, BoundKernel]:
            packed, (terms, width) = room.replace(shape=part.shape), map(slice, part.shape[-2:])
            left, result = _part(a, _ALL, terms), _part(out, _ALL, width)
            pack = _packer(part, packed, processor) if self._allocate else None
            return pack, _block(left, packed.replace(bits=b.bits), result, adds, processor)

        self._blocks = [
            (terms, width, *kernels(_part(b, terms, width), terms.start > 0))
            for width in widths
            for terms in depths
        ]

    def run(self, arrays: tuple[Array, ...]) -> bool:
        room: Any = self._allocate and self._allocate()
        is_whole = len(self._blocks) == 1
        for terms, width, pack, multiply in self._blocks:
            a, b, out = arrays
            if not is_whole:
                a, b, out = a[..., terms], b[..., terms, width], out[..., width]
            if pack is not None:
                pack.run((b, room))
            if not multiply.run((a, b if room is None else room, out)):
                return False
        return True
