"""Generated loops for eager mode: one kernel serves every size with the same pattern of strides."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from autobit.codegen import machine, pool
from autobit.codegen.expression import convert
from autobit.codegen.loops import Access, Nest, Store, emit_nest, merge_dims
from autobit.codegen.tracing import load, through_bits, trace
from autobit.core import threads
from autobit.core.layout import Array, Layout, Shape, broadcast_strides

# Below this many bytes of traffic for each thread, a second core costs more than it gives.
_BYTES_PER_THREAD = 1 << 18
_CHUNK_MULTIPLE = 64

# Native code takes the tuple of arrays itself, since asking NumPy for each address costs more than
# a small loop. Items follow a tuple's fixed fields; the data pointer follows an array's header.
TUPLE_ITEMS = tuple.__basicsize__
ARRAY_DATA = object.__basicsize__

_LAUNCH = f"""
define void @launch(ptr %job, ptr %tuple, i64 %length) nounwind {{
entry:
  %head = load {{ptr, ptr, i64, i64}}, ptr %job
  %p = extractvalue {{ptr, ptr, i64, i64}} %head, 0
  %code = extractvalue {{ptr, ptr, i64, i64}} %head, 1
  %count = extractvalue {{ptr, ptr, i64, i64}} %head, 2
  %extent = extractvalue {{ptr, ptr, i64, i64}} %head, 3
  %sizes = getelementptr i64, ptr %job, i64 4
  %items = getelementptr i8, ptr %tuple, i64 {TUPLE_ITEMS}
  %pointers = alloca ptr, i64 %count
  br label %next
next:
  %n = phi i64 [0, %entry], [%following, %next]
  %item = getelementptr ptr, ptr %items, i64 %n
  %array = load ptr, ptr %item
  %field = getelementptr i8, ptr %array, i64 {ARRAY_DATA}
  %data = load ptr, ptr %field
  %slot = getelementptr ptr, ptr %pointers, i64 %n
  store ptr %data, ptr %slot
  %following = add i64 %n, 1
  %more = icmp slt i64 %following, %count
  br i1 %more, label %next, label %run
run:
  call void @share(ptr %p, ptr %code, ptr %pointers, ptr %sizes, i64 %extent, i64 %length)
  ret void
}}
"""


@functools.cache
def _launcher() -> Any:
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.py_object, ctypes.c_int64)
    return signature(machine.address_of(pool.SHARE + _LAUNCH, "launch"))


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
    value = through_bits(convert(trace(formula, operands, dtypes), output.dtype), bits[-1])
    nest = Nest((None,) * len(output.strides), accesses, [Store(len(inputs), value, *fold)])
    return machine.address_of(emit_nest(nest, vector_bytes))


class Loop:
    """A kernel bound to the layouts of its operands, the last of which is written.

    What is written is `formula` of the others, each converted to its entry of `dtypes`. A reduction
    gives its ufunc and identity as `fold`. Making a loop may raise `NotLowered`.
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
            special = inner in (0, size) or (inner == 2 * size and layout.dtype.kind == "f")
            pattern = (None,) * len(outer) + (inner if special else None,)
            accesses.append(Access(layout.dtype, pattern))
            sizes += outer if special else [*outer, inner]
        bits = tuple(layout.bits for layout in layouts)
        code = _kernel(formula, dtypes, fold, tuple(accesses), bits, machine.vector_bytes())
        words = [pool.ADDRESS, code, len(layouts), extents[0], *sizes]
        self._job = (ctypes.c_int64 * len(words))(*words)
        self._address = ctypes.addressof(self._job)
        self._launch = _launcher()
        self._extent = self._length = extents[0]
        self._threads, self._workers = 1, 0
        self._multiple = _CHUNK_MULTIPLE if len(extents) == 1 else 1
        traffic = math.prod(shape) * sum(x.dtype.itemsize for x in layouts if x.shape)
        # Threads must not reduce into the same element.
        self._useful_threads = traffic // _BYTES_PER_THREAD if strides[-1][0] else 1

    def run(self, arrays: tuple[Array, ...]) -> None:
        """Run on arrays that have exactly the layouts given."""
        if self._threads != threads._count:
            self._threads, count = threads._count, min(threads._count, self._useful_threads)
            self._workers = max(count, 1) - 1
            self._length = -(-self._extent // (max(count, 1) * self._multiple)) * self._multiple
        if self._workers:
            pool.wake(self._workers)
        self._launch(self._address, arrays, self._length)
