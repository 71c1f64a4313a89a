"""Runs a table of kernels with no Python between them.

The table is data, so a long program costs no more to compile than its distinct kernels do.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

from autobit.targets.llvm import machine, pool
from autobit.targets.llvm.builder import Function, Index
from autobit.targets.llvm.eager import ARRAY_DATA, TUPLE_ITEMS

# A step is four words: the kernel, its pointers, its outermost extent, and the length of a chunk.
_RUN = """
define i64 @run(ptr %p, ptr %steps, ptr %failed, i64 %first, i64 %end) nounwind {
entry:
  br label %next
next:
  %n = phi i64 [%first, %entry], [%following, %passed]
  %at = getelementptr {ptr, ptr, i64, i64}, ptr %steps, i64 %n
  %step = load {ptr, ptr, i64, i64}, ptr %at
  %code = extractvalue {ptr, ptr, i64, i64} %step, 0
  %pointers = extractvalue {ptr, ptr, i64, i64} %step, 1
  %extent = extractvalue {ptr, ptr, i64, i64} %step, 2
  %length = extractvalue {ptr, ptr, i64, i64} %step, 3
  call void @share(ptr %p, ptr %code, ptr %pointers, ptr null, i64 %extent, i64 %length)
  %flag = load i8, ptr %failed
  %fine = icmp eq i8 %flag, 0
  br i1 %fine, label %passed, label %stop
passed:
  %following = add i64 %n, 1
  %more = icmp slt i64 %following, %end
  br i1 %more, label %next, label %done
stop:
  ret i64 %n
done:
  ret i64 -1
}
"""


@functools.cache
def run() -> Any:
    """`run(pool, steps, failed, first, end)`: the step that set the byte `failed`, or else -1."""
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 2)
    return signature(machine.address_of(pool.SHARE + _RUN, "run"))


def _emit_bind() -> str:
    function = Function("bind", "ptr %table, ptr %arrays, ptr %overlap")
    let, field = function.let, function.field
    bases, count, patches, patch_count, pairs, pair_count = (
        field("%table", n, "i64" if n % 2 else "ptr") for n in range(6)
    )

    def take_address(n: Index, _: list[str]) -> None:
        array = field(function.advance("%arrays", TUPLE_ITEMS), n, "ptr")
        address = field(function.advance(array, ARRAY_DATA), 0)
        function.do(f"store i64 {address}, ptr {function.advance(bases, n, 8)}")

    def patch(n: Index, _: list[str]) -> None:
        row = function.advance(patches, n, 24)
        address = let(f"add i64 {field(bases, field(row, 1))}, {field(row, 2)}")
        function.do(f"store i64 {address}, ptr {field(row, 0, 'ptr')}")

    def compare(n: Index, found: list[str]) -> list[str]:
        row = function.advance(pairs, n, 32)
        starts = [field(bases, field(row, at)) for at in (0, 2)]
        ends = [let(f"add i64 {start}, {field(row, at)}") for start, at in zip(starts, (1, 3))]
        before = [let(f"icmp ult i64 {start}, {end}") for start, end in zip(starts, ends[::-1])]
        return [let(f"or i1 {found[0]}, {let(f'and i1 {before[0]}, {before[1]}')}")]

    function.loop(0, count, 1, take_address)
    function.loop(0, patch_count, 1, patch)
    (found,) = function.loop(0, pair_count, 1, compare, [("i1", "false")])
    function.do(f"store i8 {let(f'zext i1 {found} to i8')}, ptr %overlap")
    return function.module()


@functools.cache
def bind() -> Any:
    """`bind(table, arrays, overlap)`: point the steps at one call's tuple of arrays.

    The table holds the address and the length of three lists. The first gets the address of each
    array. The second has rows (where, which address, offset) to patch. The third has rows (which
    address, bytes, which address, bytes), and the byte `overlap` tells if any such pair does.
    """
    signature = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    return signature(machine.address_of(_emit_bind(), "bind"))
