"""The register that says how a thread rounds, and whether it flushes subnormal numbers."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import NamedTuple

from autobit.targets.llvm import machine
from autobit.targets.llvm.processor import HOST, architecture_of


class _Register(NamedTuple):
    flush_bits: int
    declarations: str
    read: str  # into %mode
    write: str  # of %mode


_REGISTERS = {
    # MXCSR's flush-to-zero and denormals-are-zero.
    "x86_64": _Register(
        0x8040,
        "declare void @llvm.x86.sse.stmxcsr(ptr)\ndeclare void @llvm.x86.sse.ldmxcsr(ptr)",
        """%cell = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %cell)
  %bits = load i32, ptr %cell
  %mode = zext i32 %bits to i64""",
        """%cell = alloca i32
  %bits = trunc i64 %mode to i32
  store i32 %bits, ptr %cell
  call void @llvm.x86.sse.ldmxcsr(ptr %cell)""",
    ),
    # FPCR's FZ.
    "aarch64": _Register(
        1 << 24,
        "declare i64 @llvm.aarch64.get.fpcr()\ndeclare void @llvm.aarch64.set.fpcr(i64)",
        "%mode = call i64 @llvm.aarch64.get.fpcr()",
        "call void @llvm.aarch64.set.fpcr(i64 %mode)",
    ),
}
_UNKNOWN = _Register(0, "", "%mode = add i64 0, 0", "")


def _register(triple: str) -> _Register:
    return _REGISTERS.get(architecture_of(triple), _UNKNOWN)


def emit_access(triple: str) -> str:
    """`@flushing()`, which gives those bits of the register, and `@set_flushing(bits)`."""
    flush_bits, declarations, read, write = _register(triple)
    return f"""
{declarations}

define internal i64 @float_mode() nounwind {{
  {read}
  ret i64 %mode
}}

define internal i64 @flushing() nounwind {{
  %mode = call i64 @float_mode()
  %bits = and i64 %mode, {flush_bits}
  ret i64 %bits
}}

define internal void @set_flushing(i64 %wanted) nounwind {{
  %old = call i64 @float_mode()
  %rest = and i64 %old, {~flush_bits}
  %mode = or i64 %rest, %wanted
  %differs = icmp ne i64 %mode, %old
  br i1 %differs, label %write, label %done
write:
  {write}
  br label %done
done:
  ret void
}}
"""


_SWAP = """
define i64 @swap(i64 %wanted) nounwind {
  %old = call i64 @flushing()
  call void @set_flushing(i64 %wanted)
  ret i64 %old
}
"""


@functools.cache
def switch() -> Callable[[bool], bool] | None:
    """What turns flushing on or off in the calling thread, and tells whether it was on."""
    if not (bits := _register(HOST.triple).flush_bits):
        return None
    address = machine.address_of(emit_access(HOST.triple) + _SWAP, "swap")
    swap = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(address)
    return lambda flushes: bool(swap(bits * flushes))
