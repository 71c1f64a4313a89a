"""Generated kernels for eager mode: one serves every size with the same pattern of strides."""

from __future__ import annotations

import array
import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from autobit.bits import apply_bits
from autobit.core import threads
from autobit.core.layout import Array, Layout, Shape, broadcast_strides
from autobit.ir.loops import merge_dims
from autobit.ir.scalar.expression import convert
from autobit.ir.scalar.tracing import load, trace
from autobit.targets.llvm import machine, pool
from autobit.targets.llvm.loops import Access, Nest, Store, emit_nest

# Below this many bytes of traffic for each thread, a second core costs more than it gives.
_BYTES_PER_THREAD = 1 << 18
_CHUNK_MULTIPLE = 64

# Native code takes the tuple of arrays itself, since asking NumPy for each address costs more than
# a small loop. Items follow a tuple's fixed fields; the data pointer follows an array's header.
TUPLE_ITEMS = tuple.__basicsize__
ARRAY_DATA = object.__basicsize__

# A job is six words, then two for each input (its span, and whether it is laid out as the output),
# and then the kernel's sizes.
_LAUNCH = f"""
define i8 @launch(ptr %job, ptr %tuple) nounwind {{
entry:
  %head = load {{ptr, ptr, i64, i64, i64, i64}}, ptr %job, align 1
  %p = extractvalue {{ptr, ptr, i64, i64, i64, i64}} %head, 0
  %code = extractvalue {{ptr, ptr, i64, i64, i64, i64}} %head, 1
  %inputs = extractvalue {{ptr, ptr, i64, i64, i64, i64}} %head, 2
  %extent = extractvalue {{ptr, ptr, i64, i64, i64, i64}} %head, 3
  %length = extractvalue {{ptr, ptr, i64, i64, i64, i64}} %head, 4
  %span = extractvalue {{ptr, ptr, i64, i64, i64, i64}} %head, 5
  %rows = getelementptr i64, ptr %job, i64 6
  %items = getelementptr i8, ptr %tuple, i64 {TUPLE_ITEMS}
  %count = add i64 %inputs, 1
  %pointers = alloca ptr, i64 %count
  %out = call ptr @take_data(ptr %items, ptr %pointers, i64 %inputs)
  %out_end = getelementptr i8, ptr %out, i64 %span
  br label %next
next:
  %n = phi i64 [0, %entry], [%following, %check]
  %row = getelementptr {{i64, i64}}, ptr %rows, i64 %n
  %more = icmp slt i64 %n, %inputs
  br i1 %more, label %check, label %run
check:
  %following = add i64 %n, 1
  %data = call ptr @take_data(ptr %items, ptr %pointers, i64 %n)
  %words = load {{i64, i64}}, ptr %row, align 1
  %own = extractvalue {{i64, i64}} %words, 0
  %flag = extractvalue {{i64, i64}} %words, 1
  %alike = trunc i64 %flag to i1
  %end = getelementptr i8, ptr %data, i64 %own
  %before = icmp ule ptr %end, %out
  %after = icmp uge ptr %data, %out_end
  %at = icmp eq ptr %data, %out
  %same = and i1 %at, %alike
  %apart = or i1 %before, %after
  %safe = or i1 %apart, %same
  br i1 %safe, label %next, label %refuse
run:
  call void @share(ptr %p, ptr %code, ptr %pointers, ptr %row, i64 %extent, i64 %length)
  ret i8 1
refuse:
  ret i8 0
}}

define internal ptr @take_data(ptr %items, ptr %pointers, i64 %n) nounwind {{
  %item = getelementptr ptr, ptr %items, i64 %n
  %array = load ptr, ptr %item
  %field = getelementptr i8, ptr %array, i64 {ARRAY_DATA}
  %data = load ptr, ptr %field
  %slot = getelementptr ptr, ptr %pointers, i64 %n
  store ptr %data, ptr %slot
  ret ptr %data
}}
"""


@functools.cache
def _launcher() -> Any:
    signature = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_char_p, ctypes.py_object)
    return signature(machine.address_of(pool.SHARE + _LAUNCH, "launch"))


class BoundKernel:
    """A kernel bound to the layouts of its operands, the last of which is written."""

    def __init__(self, code: int, layouts: Sequence[Layout], useful_threads: int) -> None:
        self._code, self._layouts, self._useful_threads = code, layouts, max(useful_threads, 1)
        self._launch, self._plan = _launcher(), (0, 0, b"")

    def shared_by(self, count: int) -> tuple[int, int, Sequence[int]]:
        """For so many threads: the kernel's extent, the length of a chunk, and its sizes."""
        raise NotImplementedError

    def _planned(self, threads: int) -> tuple[int, int, bytes]:
        count, (*inputs, out) = min(threads, self._useful_threads), self._layouts
        extent, length, sizes = self.shared_by(count)
        words = [pool.ADDRESS, self._code, len(inputs), extent, length, out.span]
        for x in inputs:
            words += (
                x.span,
                (x.itemsize, x.shape, x.strides) == (out.itemsize, out.shape, out.strides),
            )
        return threads, count - 1, array.array("q", [*words, *sizes]).tobytes()

    def run(self, arrays: tuple[Array, ...]) -> bool:
        """Run on arrays that have exactly the layouts given.

        It does nothing and returns False if a write might change an element that is yet to be read.
        """
        count, workers, job = self._plan
        if count != threads._count:
            count, workers, job = self._plan = self._planned(threads._count)
        if workers:
            pool.wake(workers)
        return self._launch(job, arrays)


@functools.lru_cache(maxsize=4096)
def _kernel(
    formula: Callable[..., Any],
    dtypes: Any,
    fold: tuple[Any, ...],
    accesses: tuple[Access, ...],
    bits: Shape,
    vector_bytes: int,
) -> int:
    *inputs, output = accesses
    operands = [load(n, access.dtype, bits[n]) for n, access in enumerate(inputs)]
    value = apply_bits(convert(trace(formula, operands, dtypes), output.dtype), bits[-1])
    nest = Nest((None,) * len(output.strides), accesses, [Store(len(inputs), value, *fold)])
    return machine.address_of(emit_nest(nest, vector_bytes))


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
        code = _kernel(formula, dtypes, fold, tuple(accesses), bits, machine.vector_bytes())
        self._sizes, self._multiple = sizes, _CHUNK_MULTIPLE if len(extents) == 1 else 1
        traffic = math.prod(shape) * sum(x.dtype.itemsize for x in layouts if x.shape)
        # Threads must not reduce into the same element.
        super().__init__(code, layouts, traffic // _BYTES_PER_THREAD if strides[-1][0] else 1)

    def shared_by(self, count: int) -> tuple[int, int, Sequence[int]]:
        extent = self._sizes[0]
        return extent, -(-extent // (count * self._multiple)) * self._multiple, self._sizes
