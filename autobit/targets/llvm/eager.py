"""Generated kernels for eager mode: one serves every size with the same pattern of strides."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from autobit.bits import apply_bits
from autobit.core import subnormals, threads
from autobit.core.layout import Array, Layout, Shape, broadcast_strides
from autobit.ir.loops import merge_dims
from autobit.ir.scalar.expression import convert
from autobit.ir.scalar.tracing import load, trace
from autobit.targets.llvm import machine, pool
from autobit.targets.llvm.launcher import Disjoint, KernelCall, launcher, make_job
from autobit.targets.llvm.loops import Access, Nest, Store, emit_nest
from autobit.targets.llvm.processor import Processor, current_processor

# Below this many bytes of traffic for each thread, a second core costs more than it gives.
_BYTES_PER_THREAD = 1 << 18
_CHUNK_MULTIPLE = 64


class BoundKernel:
    """A kernel bound to the layouts of its operands, the last of which is written."""

    def __init__(self, code: int, layouts: Sequence[Layout], useful_threads: int) -> None:
        self._code, self._layouts, self._useful_threads = code, layouts, max(useful_threads, 1)
        self._launch = launcher()
        self._plan: tuple[int, int, Any] = 0, 0, None

    def shared_by(self, count: int) -> tuple[int, int, Sequence[int]]:
        """For so many threads: the kernel's extent, the length of a chunk, and its sizes."""
        raise NotImplementedError

    def _planned(self, threads: int) -> tuple[int, int, Array]:
        count, (*inputs, out) = min(threads, self._useful_threads), self._layouts
        extent, length, sizes = self.shared_by(count)
        steps, last = (out.itemsize, out.shape, out.strides), len(inputs)
        disjoint = [
            Disjoint(n, x.span, last, 0, out.span, (x.itemsize, x.shape, x.strides) == steps)
            for n, x in enumerate(inputs)
        ]
        calls = [KernelCall(self._code, extent, length)]
        return threads, count - 1, make_job(last + 1, disjoint=disjoint, calls=calls, sizes=sizes)

    def run(self, arrays: tuple[Array, ...]) -> bool:
        """Run on arrays that have exactly the layouts given.

        It does nothing and returns False if a write might change an element that is yet to be read.
        """
        count, workers, job = self._plan
        if count != threads._count:
            count, workers, job = self._plan = self._planned(threads._count)
        if workers:
            pool.wake(workers)
        return not self._launch(job, arrays)


@functools.lru_cache(maxsize=4096)
@subnormals.kept()
def _kernel(
    formula: Callable[..., Any],
    dtypes: Any,
    fold: tuple[Any, ...],
    accesses: tuple[Access, ...],
    bits: Shape,
    processor: Processor,
) -> int:
    *inputs, output = accesses
    operands = [load(n, access.dtype, bits[n]) for n, access in enumerate(inputs)]
    value = apply_bits(convert(trace(formula, operands, dtypes), output.dtype), bits[-1])
    nest = Nest((None,) * len(output.strides), accesses, [Store(len(inputs), value, *fold)])
    return machine.address_of(emit_nest(nest, processor))


class Loop(BoundKernel):
    """Writes `formula` of the inputs, each converted to its entry of `dtypes`.

    A reduction gives its ufunc and identity as `fold`. Making a loop may raise `NotLowered`.
    """

    def __init__(
        self,
        shape: Shape,
        order: Shape | None,
        layouts: Sequence[Layout],
        formula: Callable[..., Any],
        dtypes: tuple[Any, ...],
        fold: tuple[Any, ...] = (),
    ) -> None:
        extents, *strides = merge_dims(shape, [broadcast_strides(x, shape) for x in layouts], order)
        accesses, sizes = [], list(extents)
        for layout, (*outer, inner) in zip(layouts, strides):
            size = layout.dtype.itemsize
            special = inner in (0, size) or (inner == 2 * size and layout.kind == "f")
            pattern = (None,) * len(outer) + (inner if special else None,)
            accesses.append(Access(layout.dtype, pattern))
            sizes += outer if special else [*outer, inner]
        bits = tuple(layout.bits for layout in layouts)
        code = _kernel(formula, dtypes, fold, tuple(accesses), bits, current_processor())
        self._sizes, self._multiple = sizes, _CHUNK_MULTIPLE if len(extents) == 1 else 1
        traffic = math.prod(shape) * sum(x.dtype.itemsize for x in layouts if x.shape)
        # Threads must not reduce into the same element.
        super().__init__(code, layouts, traffic // _BYTES_PER_THREAD if strides[-1][0] else 1)

    def shared_by(self, count: int) -> tuple[int, int, Sequence[int]]:
        extent = self._sizes[0]
        return extent, -(-extent // (count * self._multiple)) * self._multiple, self._sizes
