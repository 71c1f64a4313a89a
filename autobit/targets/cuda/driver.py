"""The `Driver` of a real GPU, through CuPy. All work goes to the default stream."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import cupy
import cupyx
import numpy as np
from cupy import cuda
from cupy.cuda import runtime

from autobit.core.gpu import DeviceArray, Launch
from autobit.core.layout import Array, address
from autobit.targets.cuda import ptx
from autobit.targets.cuda.grid import BLOCK

_BLAS_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}


class CupyDriver:
    xp = cupy

    def __init__(self) -> None:
        if not cuda.is_available():
            raise RuntimeError("CuPy finds no device")
        self._libdevice, found = ptx.find_libdevice(), self.properties()
        self._capability = 10 * found.major + found.minor
        self._pool, self._stream = cupy.get_default_memory_pool(), cuda.Stream.null
        self._kernels: dict[str, Any] = {}

    def properties(self) -> SimpleNamespace:
        found = runtime.getDeviceProperties(0)
        return SimpleNamespace(
            name=found["name"].decode(),
            major=found["major"],
            minor=found["minor"],
            total_memory=found["totalGlobalMem"],
            multi_processor_count=found["multiProcessorCount"],
        )

    def allocate(self, size: int) -> tuple[int, object]:
        with self._stream:  # the pool reuses memory in the order of the current stream
            pointer = self._pool.malloc(size)
        return pointer.ptr, pointer

    def allocated_bytes(self) -> int:
        return self._pool.used_bytes()

    def reserved_bytes(self) -> int:
        return self._pool.total_bytes()

    def free_bytes(self) -> int:
        return runtime.memGetInfo()[0]

    def release_spare_memory(self) -> None:
        self._pool.free_all_blocks()

    def upload(self, target: int, source: Array) -> None:
        # CUDA has copied memory that is not pinned by the time that this returns.
        runtime.memcpyAsync(target, address(source), source.nbytes, runtime.memcpyHostToDevice, 0)

    def download(self, target: Array, source: int) -> None:
        runtime.memcpy(address(target), source, target.nbytes, runtime.memcpyDeviceToHost)

    def copy(self, target: int, source: int, size: int) -> None:
        runtime.memcpyAsync(target, source, size, runtime.memcpyDeviceToDevice, 0)

    def synchronize(self) -> None:
        runtime.deviceSynchronize()

    def load(self, module: str) -> Any:
        if module not in self._kernels:
            loaded = cuda.Module()
            loaded.load(ptx.cached(module, self._capability, self._libdevice))
            self._kernels[module] = loaded.get_function("kernel")
        return self._kernels[module]

    def prepare(self, launches: Sequence[Launch]) -> Callable[[], object]:
        if len(launches) == 1:
            return _starter(launches[0], self._stream)
        stream = cuda.Stream(non_blocking=True)
        stream.begin_capture()
        try:
            for launch in launches:
                _starter(launch, stream)()
        finally:
            graph = stream.end_capture()
        return functools.partial(graph.launch, self._stream)

    def gemm(self, dtype: np.dtype[Any], *arguments: Any) -> None:
        cublas, handle = cuda.cublas, cuda.Device().cublas_handle
        alpha, beta = np.array(arguments[5], dtype), np.zeros((), dtype)
        routine = getattr(cublas, f"{_BLAS_PREFIXES[dtype.char]}gemmStridedBatched")
        sizes, operands, result = arguments[:5], arguments[6:12], arguments[12:]
        with self._stream:
            cublas.setPointerMode(handle, cublas.CUBLAS_POINTER_MODE_HOST)
            routine(handle, *sizes, address(alpha), *operands, address(beta), *result)

    def as_array(self, array: DeviceArray) -> Any:
        layout = array.layout
        if not layout.size:
            return cupy.empty(layout.shape, layout.dtype)
        memory = cuda.UnownedMemory(array.address, layout.span, array, 0)
        return cupy.ndarray(
            layout.shape, layout.dtype, cuda.MemoryPointer(memory, 0), layout.strides
        )

    def address_of(self, array: Any) -> int:
        return array.data.ptr

    def run_library(self, function: Callable[[], Any]) -> Any:
        with self._stream, cupyx.errstate(linalg="raise"):
            return function()


def _starter(launch: Launch, stream: Any) -> Callable[[], object]:
    """Its arguments are packed once: a pointer to each, as CUDA takes them, and then themselves."""
    packed = np.array([0, 0, launch.words, launch.status], np.uint64)
    packed[:2] = address(packed) + 16, address(packed) + 24
    shape = launch.blocks, 1, 1, BLOCK, 1, 1
    start = functools.partial(
        cuda.driver.launchKernel, launch.kernel.ptr, *shape, 0, stream.ptr, address(packed), 0
    )
    vars(start)["packed"] = packed  # to keep it alive
    return start
