"""Whole loops that have nothing to do with each other, each on a thread of the pool."""

from __future__ import annotations

import array
import ctypes
import functools
from collections.abc import Sequence

from autobit.targets.interface import Arrays
from autobit.targets.llvm import machine, pool
from autobit.targets.llvm.builder import Function, Index
from autobit.targets.llvm.launcher import KernelCall, launcher, make_job
from autobit.targets.llvm.loops import KERNEL_PARAMETERS

_WORDS = 4  # of a task: two jobs, their arrays, and room for the second one's result


@functools.cache
def _kernel() -> tuple[int, int]:
    function = Function("kernel", KERNEL_PARAMETERS)
    launch = function.field("%sizes", 0, "ptr")

    def task(n: Index, _: list[str]) -> None:
        row = function.advance("%pointers", n, 8 * _WORDS)
        first, second, arrays = (function.field(row, k, "ptr") for k in range(3))
        for job in first, second:
            result = function.let(f"call i64 {launch}(ptr {job}, ptr {arrays})")
        function.do(f"store i64 {result}, ptr {function.advance(row, 3, 8)}")

    function.loop("%start", "%stop", 1, task)
    return machine.address_of(function.module()), ctypes.cast(launcher(), ctypes.c_void_p).value  # type: ignore[arg-type, return-value]


def run_side_by_side(tasks: Sequence[tuple[int, int, Arrays]], threads: int) -> bool:
    """Each task is the addresses of two jobs, and their arrays. False if any has failed."""
    code, launch = _kernel()
    table = array.array("q", [word for *jobs, arrays in tasks for word in (*jobs, id(arrays), 0)])
    call = KernelCall(code, len(tasks), -(-len(tasks) // threads), table.buffer_info()[0])
    pool.wake(threads - 1)
    launcher()(make_job(calls=[call], sizes=[launch]), ())
    return not any(table[_WORDS - 1 :: _WORDS])
