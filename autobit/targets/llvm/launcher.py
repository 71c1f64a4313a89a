"""The one way from Python into kernels, for an eager op and for a compiled program alike.

`launch(job, arrays)` takes the arrays' addresses, checks them for overlap, patches them into tables
of pointers, and runs kernels on the pool. A job is an array that is only read, so threads may
share one, and a long program costs no more to compile than its distinct kernels do.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autobit.core.layout import Array
from autobit.targets.llvm import pool
from autobit.targets.llvm.builder import Function, Index
from autobit.targets.llvm.builtins import Builtin, builtin, data_of, item_of
from autobit.targets.llvm.float_modes import emit_access
from autobit.targets.llvm.processor import HOST

# `launch` returns 0 if all went well, this if it ran nothing, and n if the nth kernel failed.
OVERLAPPING = -1
# In place of an array's position: one that lies at address 0.
ABSOLUTE = -1

_COUNT_OF_CALLS = 5  # its place among the words of a job
_NEVER_SET = ctypes.c_bool()


class Disjoint(NamedTuple):
    """Two stretches of memory that must not overlap. Arrays go by their positions."""

    array: int
    span: int
    other: int
    other_offset: int
    other_span: int
    may_coincide: bool = False  # whether all is well if they start at the same address


class Patch(NamedTuple):
    """The word at `address` is to point into an array."""

    address: int
    array: int
    offset: int


class KernelCall(NamedTuple):
    """Threads share the outermost `extent` in chunks. Without `pointers` it gets the arrays'."""

    code: int
    extent: int
    chunk: int
    pointers: int = 0


def job_words(
    array_count: int = 0,
    *,
    disjoint: Sequence[Disjoint] = (),
    patches: Sequence[Patch] = (),
    calls: Sequence[KernelCall] = (),
    sizes: Sequence[int] = (),
    failed: int = ctypes.addressof(_NEVER_SET),
) -> list[int]:
    """Each kernel gets `sizes`. If one sets the byte at `failed`, the job clears it and ends."""
    head = pool.ADDRESS, failed, array_count, len(disjoint), len(patches), len(calls)
    return [*itertools.chain(head, *disjoint, *patches, *calls, sizes)]


def make_job(array_count: int = 0, **parts: Any) -> Array:
    return np.array(job_words(array_count, **parts), np.int64)


def _emit_run() -> str:
    function = Function("run_job", "ptr %job, ptr %arrays", returns="i64")
    let, do, field, advance = function.let, function.do, function.field, function.advance
    threads, failed = (field("%job", n, "ptr") for n in range(2))
    array_count, *counts = (field("%job", n) for n in range(2, 6))
    row_bytes = [8 * len(row._fields) for row in (Disjoint, Patch, KernelCall)]
    tables = [advance("%job", 6, 8)]
    for count, size in zip(counts, row_bytes):
        tables.append(advance(tables[-1], count, size))
    addresses = advance(let(f"alloca i64, i64 {let(f'add i64 {array_count}, 1')}"), 8)
    do(f"store i64 0, ptr {advance(addresses, ABSOLUTE, 8)}")

    def take_address(n: Index, _: list[str]) -> None:
        data = data_of(function, item_of(function, "%arrays", n))
        do(f"store ptr {data}, ptr {advance(addresses, n, 8)}")

    def check(n: Index, _: list[str]) -> None:
        row = advance(tables[0], n, row_bytes[0])
        first, span, second, offset, other_span, may_coincide = (field(row, k) for k in range(6))
        start, other = field(addresses, first), let(f"add i64 {field(addresses, second)}, {offset}")
        reaches = let(f"icmp ult i64 {other}, {let(f'add i64 {start}, {span}')}")
        is_reached = let(f"icmp ult i64 {start}, {let(f'add i64 {other}, {other_span}')}")
        differ, must_not = (
            let(f"icmp ne i64 {start}, {other}"),
            let(f"icmp eq i64 {may_coincide}, 0"),
        )
        meet, matters = let(f"and i1 {reaches}, {is_reached}"), let(f"or i1 {differ}, {must_not}")
        function.return_if(let(f"and i1 {meet}, {matters}"), OVERLAPPING)

    def patch(n: Index, _: list[str]) -> None:
        row = advance(tables[1], n, row_bytes[1])
        address = let(f"add i64 {field(addresses, field(row, 1))}, {field(row, 2)}")
        do(f"store i64 {address}, ptr {field(row, 0, 'ptr')}")

    def call(n: Index, _: list[str]) -> None:
        row = advance(tables[2], n, row_bytes[2])
        code, extent, chunk, own = map(field, [row] * 4, range(4), ("ptr", "i64", "i64", "ptr"))
        pointers = let(f"select i1 {let(f'icmp eq ptr {own}, null')}, ptr {addresses}, ptr {own}")
        kernel = f"ptr {code}, ptr {pointers}, ptr {tables[3]}"
        do(f"call void @share(ptr {threads}, {kernel}, i64 {extent}, i64 {chunk})")
        has_failed = let(f"icmp ne i8 {let(f'load i8, ptr {failed}')}, 0")

        def acknowledge() -> str:
            do(f"store i8 0, ptr {failed}")
            return let(f"add i64 {n}, 1")

        function.return_if(has_failed, function.when(has_failed, acknowledge, ("i64", "0")))

    for count, body in zip([array_count, *counts], [take_address, check, patch, call]):
        function.loop(0, count, 1, body)
    return function.module().replace("define ", "define internal ")


def emit_launcher(triple: str) -> str:
    function = Builtin("launch")
    let, job = function.let, data_of(function, function.argument(0))
    run = f"call i64 @run_job(ptr {job}, ptr {function.argument(1)})"

    def with_the_gil() -> None:
        function.return_if("true", function.boxed(let(run)))

    # A job with no kernels is too short to be worth letting another thread in.
    function.only_if(let(f"icmp eq i64 {function.field(job, _COUNT_OF_CALLS)}, 0"), with_the_gil)
    thread = let(function.call_text("ptr", "PyEval_SaveThread", []))
    outcome = let(run)
    function.do(function.call_text("void", "PyEval_RestoreThread", [("ptr", thread)]))
    return emit_access(triple) + pool.SHARE + _emit_run() + function.returning(outcome)


@functools.cache
def launcher() -> Callable[[Array, tuple[Array, ...]], int]:
    """`launch`."""
    return builtin(emit_launcher(HOST.triple), "launch")
