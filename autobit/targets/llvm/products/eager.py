"""The generated matrix product, bound to the layouts of two stacks of matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit.bits import bits_of_product
from autobit.core.layout import Layout, broadcast_strides
from autobit.ir.loops import merge_dims
from autobit.ir.scalar.expression import NotLowered
from autobit.targets.llvm import machine
from autobit.targets.llvm.eager import BoundKernel
from autobit.targets.llvm.processor import current_processor
from autobit.targets.llvm.products import gemm
from autobit.targets.llvm.products.tiling import panel_columns

# In multiply-adds of single precision. With fewer, a second core costs more than it gives.
_WORK_PER_THREAD = 1 << 18


class Product(BoundKernel):
    """Writes `a @ b` to `out`, which is dense within a row. No size may be 0.

    Making one may raise `NotLowered`.
    """

    def __init__(self, a: Layout, b: Layout, out: Layout) -> None:
        *batch, rows, columns = out.shape
        depth, size, processor = a.shape[-1], a.dtype.itemsize, current_processor()
        strides = [broadcast_strides(x, (*batch, *x.shape[-2:]))[:-2] for x in (a, b, out)]
        counts, *steps = merge_dims(tuple(batch), strides, None)
        if len(counts) > 2 or size not in b.strides[-2:] or processor.vector_bytes < 32:
            raise NotLowered("a layout or a processor that BLAS serves better")
        is_transposed = b.strides[-1] != size
        self._matrices, self._width = math.prod(counts), panel_columns(a.dtype, processor)
        sizes = [rows, columns, depth, *a.strides[-2:], b.strides[is_transposed - 2]]
        sizes += out.strides[-2], 1, rows, columns, 1, counts[-1]
        sizes += [step for own in steps for step in (0, *own)[-2:]]
        self._sizes = gemm.Sizes(*sizes, *bits_of_product(a.bits, b.bits).signs)
        work = math.prod(out.shape) * depth * size // (2 if a.dtype.kind == "c" else 4)
        code = machine.address_of(gemm.emit_gemm(a.dtype, is_transposed, processor))
        super().__init__(code, (a, b, out), work // _WORK_PER_THREAD)

    def shared_by(self, count: int) -> tuple[int, int, Sequence[int]]:
        sizes, parts = self._sizes, count // math.gcd(count, self._matrices)
        if parts > 1 and self._matrices < 4 * count:
            # Threads that share by rows each copy all of `b`.
            if sizes.columns >= max(sizes.rows, parts * self._width // 2):
                each = _rounded_up(sizes.columns / parts, self._width // 2)
                sizes = sizes._replace(
                    parts=-(-sizes.columns // each), part_columns=each, by_rows=0
                )
            else:
                each = _rounded_up(sizes.rows / parts, gemm.TILE_ROWS)
                sizes = sizes._replace(parts=-(-sizes.rows // each), part_rows=each)
        tasks = self._matrices * sizes.parts
        return tasks, -(-tasks // count), sizes


def _rounded_up(size: float, multiple: int) -> int:
    return math.ceil(size / multiple) * multiple
