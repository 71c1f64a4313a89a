"""A `Driver` with no GPU. It runs each kernel's own IR on the CPU, over a grid of threads.

Threads cannot wait for each other here, so the kernel is run again for each stretch between two
barriers, with its phases outside that stretch left out. Blocks and threads go from last to first,
which shows what depends on their order. Each kernel is also compiled for real GPUs.
"""

import ctypes
import re
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from autobit.core.layout import address
from autobit.targets.cuda import ptx
from autobit.targets.cuda.grid import BLOCK
from autobit.targets.llvm import machine
from autobit.tensor import dlpack

CAPABILITIES = 80, 90
FENCE, POISON = 256, 0xFF
# Fewer than a large kernel has, so that a block takes several turns.
MOST_BLOCKS = 1 << 12

REGISTERS = "".join(
    f"""
@{name} = internal global i32 0
define internal i32 @read.{name}.x() {{
  %value = load i32, ptr @{name}
  ret i32 %value
}}"""
    for name in ("tid", "ctaid", "nctaid")
)
GRID = f"""
@passed = internal global i64 0
@stretch = internal global i64 0

@misaligned = internal global i64 0

define internal void @note_address(ptr %pointer, i64 %size) {{
  %address = ptrtoint ptr %pointer to i64
  %mask = sub i64 %size, 1
  %stray = and i64 %address, %mask
  %old = load i64, ptr @misaligned
  %new = or i64 %old, %stray
  store i64 %new, ptr @misaligned
  ret void
}}

define internal void @barrier() {{
  %old = load i64, ptr @passed
  %new = add i64 %old, 1
  store i64 %new, ptr @passed
  ret void
}}

define internal void @in_turn(ptr %phase, ptr %w, ptr %s, ptr %m, i64 %b, i64 %t) {{
  %passed = load i64, ptr @passed
  %stretch = load i64, ptr @stretch
  %is_due = icmp eq i64 %passed, %stretch
  br i1 %is_due, label %run, label %done
run:
  call void %phase(ptr %w, ptr %s, ptr %m, i64 %b, i64 %t)
  br label %done
done:
  ret void
}}

define i64 @grid(ptr %words, ptr %status, i32 %blocks) {{
entry:
  store i32 %blocks, ptr @nctaid
  store i64 0, ptr @misaligned
  br label %block
block:
  %blocks_left = phi i32 [%blocks, %entry], [%b, %next_block]
  %b = sub i32 %blocks_left, 1
  store i32 %b, ptr @ctaid
  br label %stretch
stretch:
  %s = phi i64 [0, %block], [%later, %next_stretch]
  store i64 %s, ptr @stretch
  br label %thread
thread:
  %threads_left = phi i32 [{BLOCK}, %stretch], [%t, %thread]
  %t = sub i32 %threads_left, 1
  store i32 %t, ptr @tid
  store i64 0, ptr @passed
  call void @kernel(ptr %words, ptr %status)
  %more_threads = icmp sgt i32 %t, 0
  br i1 %more_threads, label %thread, label %next_stretch
next_stretch:
  %later = add i64 %s, 1
  %barriers = load i64, ptr @passed
  %more_stretches = icmp sle i64 %later, %barriers
  br i1 %more_stretches, label %stretch, label %next_block
next_block:
  %more_blocks = icmp sgt i32 %b, 0
  br i1 %more_blocks, label %block, label %done
done:
  %stray = load i64, ptr @misaligned
  ret i64 %stray
}}
"""


def for_the_cpu(module):
    module = re.sub(r"^declare .*nvvm.*$", "", module, flags=re.M)
    module = re.sub(r"call void @(phase[\d.]+)\(", r"call void @in_turn(ptr @\1, ", module)
    # The CPU would let pass an address that is no multiple of the size, on which a GPU faults.
    access = r"^.* ptr (%\w+)(?:,.*)?, align (\d+)$"
    module = re.sub(access, r"call void @note_address(ptr \1, i64 \2)\n\g<0>", module, flags=re.M)
    for old, new in {
        "llvm.nvvm.read.ptx.sreg": "read",
        "llvm.nvvm.barrier0": "barrier",
        "ptx_kernel": "internal",
        'syncscope("device")': "",
    }.items():
        module = module.replace(old, new)
    return module + REGISTERS + GRID


def memory_at(start, size):
    return np.frombuffer((ctypes.c_char * size).from_address(start), np.uint8)


class Allocation:
    def __init__(self, size):
        self.room = np.full(size + 3 * FENCE, POISON, np.uint8)
        self.skip = FENCE + -address(self.room) % FENCE
        self.start, self.size = address(self.room) + self.skip, size

    def __del__(self):
        fences = self.room[: self.skip], self.room[self.skip + self.size :]
        assert all((x == POISON).all() for x in fences), "a write outside an allocation"


class OnDevice(np.ndarray):
    """Says through DLPack that it is on the GPU, as an array of CuPy's would."""

    def __dlpack__(self, stream=None, dl_device=None, **requests):
        capsule = super().__dlpack__(**requests)
        dlpack.device_in(capsule)[0] = 2
        return capsule


class Arrays:
    """NumPy in place of CuPy."""

    def __getattr__(self, name):
        return getattr(np, name)

    def from_dlpack(self, source):
        dlpack.device_in(source.capsule)[0] = 1
        return np.from_dlpack(source)


class Emulator:
    xp, capacity = Arrays(), 1 << 30

    def __init__(self):
        self.allocated, self.kernels = 0, {}
        # How often each kind of work was started.
        self.counts = dict.fromkeys(["graphs", "kernels", "uploads", "downloads", "libraries"], 0)
        self.gemm_flags = []

    def properties(self):
        sizes = {"total_memory": self.capacity, "multi_processor_count": 1}
        return SimpleNamespace(name="emulator", major=8, minor=0, **sizes)

    def allocate(self, size):
        if size > self.free_bytes():
            raise MemoryError
        memory = Allocation(size)
        self.allocated += size
        weakref.finalize(memory, self._free, size)
        return memory.start, memory

    def _free(self, size):
        self.allocated -= size

    def allocated_bytes(self):
        return self.allocated

    reserved_bytes = allocated_bytes

    def free_bytes(self):
        return self.capacity - self.allocated

    def release_spare_memory(self):
        """It keeps none."""

    def synchronize(self):
        """All work is done when it is given."""

    def upload(self, target, source):
        self.counts["uploads"] += 1
        assert source.flags.c_contiguous
        ctypes.memmove(target, address(source), source.nbytes)

    def download(self, target, source):
        self.counts["downloads"] += 1
        ctypes.memmove(address(target), source, target.nbytes)

    def copy(self, target, source, size):
        ctypes.memmove(target, source, size)

    def load(self, module):
        if module not in self.kernels:
            for capability in CAPABILITIES:
                code = ptx.cached(module, capability, ptx.find_libdevice())
                assert f".target sm_{capability}".encode() in code and b".extern" not in code
            signature = ctypes.PYFUNCTYPE(
                ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int32
            )
            self.kernels[module] = signature(machine.address_of(for_the_cpu(module), "grid"))
        return self.kernels[module]

    def prepare(self, launches):
        def launch():
            self.counts["graphs"] += 1
            self.counts["kernels"] += len(launches)
            for kernel, blocks, words, status in launches:
                # Not an assertion, after which a program would quietly run its calls one by one.
                if blocks < 1 or kernel(words, status, min(blocks, MOST_BLOCKS)):
                    pytest.fail("a launch of no blocks, or a misaligned address")

        return launch

    def gemm(self, dtype, first, second, m, n, k, alpha, *rest):
        """As cuBLAS's manual has it: matrices by columns, and flags for none, T and H."""
        a, b, c, (count,) = rest[:3], rest[3:6], rest[6:9], rest[9:]
        self.gemm_flags.append((first, second))

        def matrices(start, pitch, step, rows, columns, flag=0):
            rows, columns = (columns, rows) if flag else (rows, columns)
            assert pitch >= max(rows, 1)
            span = (count - 1) * step + (columns - 1) * pitch + rows
            strides = [x * dtype.itemsize for x in (step, 1, pitch)]
            memory = memory_at(start, span * dtype.itemsize)
            x = np.ndarray((count, rows, columns), dtype, memory, 0, strides)
            return [x, x.mT, x.mT.conj()][flag] if flag else x

        matrices(*c, m, n)[...] = alpha * (matrices(*a, m, k, first) @ matrices(*b, k, n, second))

    def as_array(self, array):
        layout = array.layout
        memory = (ctypes.c_char * layout.span).from_address(array.address or FENCE)
        memory.owner = array
        return OnDevice(layout.shape, layout.dtype, memory, 0, layout.strides)

    def address_of(self, array):
        return address(array)

    def run_library(self, function):
        self.counts["libraries"] += 1
        with np.errstate(all="ignore"):
            return function()
