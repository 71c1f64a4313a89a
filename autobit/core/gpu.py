"""Memory on the GPU, and all that autobit asks of NVIDIA's software."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol

import numpy as np

from autobit.core.device import CUDA
from autobit.core.loading import load_module

if TYPE_CHECKING:
    from autobit.core.layout import Array, Layout


class OutOfMemoryError(RuntimeError):
    """The GPU has no room for a tensor. Every tensor is as it was."""

    __module__ = "autobit.cuda"


class Launch(NamedTuple):
    kernel: Any  # as `load` gave it
    blocks: int
    words: int  # the addresses of its parameters, and of the word that a failed check sets
    status: int


class Driver(Protocol):
    """One GPU, on which all work runs in the order in which it is given."""

    xp: Any  # NumPy's API on its memory, for FFTs and factorisations

    def properties(self) -> SimpleNamespace:
        """Its `name`, `major`, `minor`, `total_memory` and `multi_processor_count`."""

    def allocate(self, size: int) -> tuple[int, object]:
        """An address, and what keeps the memory alive. It may raise `MemoryError`."""

    def allocated_bytes(self) -> int: ...

    def reserved_bytes(self) -> int:
        """Those, and the ones that are kept for reuse."""

    def free_bytes(self) -> int: ...

    def release_spare_memory(self) -> None: ...

    def upload(self, target: int, source: Array) -> None:
        """Copy flat bytes, which may change as soon as this returns."""

    def download(self, target: Array, source: int) -> None:
        """Wait for all work, and copy into flat bytes."""

    def copy(self, target: int, source: int, size: int) -> None: ...

    def synchronize(self) -> None: ...

    def load(self, module: str) -> Any:
        """The kernel of a module of LLVM IR."""

    def prepare(self, launches: Sequence[Launch]) -> Callable[[], object]:
        """What starts all of these in order, as one call that no signal can part."""

    def gemm(self, dtype: np.dtype[Any], *arguments: Any) -> None:
        """cuBLAS's `gemmStridedBatched`, with `alpha` by value, and no handle or `beta`."""

    def as_array(self, array: DeviceArray) -> Any:
        """The same memory as an array of `xp`."""

    def address_of(self, array: Any) -> int:
        """Of an array of `xp`."""

    def run_library(self, function: Callable[[], Any]) -> Any:
        """Call a function that uses `xp`. A failed factorisation raises NumPy's `LinAlgError`."""


class State:
    driver: Driver | None = None
    peak = 0  # of the bytes allocated
    is_deterministic = False


def why_unavailable() -> str | None:
    if State.driver is not None:
        return None
    if os.environ.get("AUTOBIT_CUDA") != "1":
        return "autobit runs on the CPU only, unless AUTOBIT_CUDA=1 is set"
    try:
        State.driver = load_module("autobit.targets.cuda.driver").CupyDriver()
    except (ImportError, OSError, RuntimeError) as error:
        return f'it needs an NVIDIA GPU, and `pip install ".[cuda]"` in a clone ({error})'
    return None


def driver() -> Driver:
    if State.driver is None and (reason := why_unavailable()):
        raise RuntimeError(f"cuda: there is no device, since {reason}")
    return State.driver  # type: ignore[return-value]


class DeviceArray:
    """Stands where an array would, for memory on the GPU. Any use by NumPy is an error."""

    __slots__ = ("__weakref__", "address", "layout", "owner")
    flags = SimpleNamespace(writeable=True)

    def __init__(self, layout: Layout, address: int, owner: object) -> None:
        if layout.bits or layout.device is not CUDA:
            layout = type(layout)(layout.dtype, layout.shape, layout.strides, 0, CUDA)
        self.layout, self.address, self.owner = layout, address, owner

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("this call needs a tensor on the CPU, but got one on cuda:0; use .cpu()")

    __array__ = __getitem__ = __setitem__ = _refuse

    @property
    def nbytes(self) -> int:
        return self.layout.nbytes

    def window(self, layout: Layout, offset: int) -> DeviceArray:
        return DeviceArray(layout, self.address + offset, self.owner)

    def copy(self) -> DeviceArray:
        """With the same strides."""
        twin = empty(self.layout)
        twin.fill_from(self)
        return twin

    def fill_from(self, source: Any) -> None:
        """Copy all the bytes that it spans, from flat ones on the host or from its like."""
        if not (span := self.layout.span):
            return
        if type(source) is DeviceArray:
            driver().copy(self.address, source.address, span)
        else:
            assert source.nbytes == span
            driver().upload(self.address, source)

    def to_host(self) -> Array:
        """A copy with the same strides."""
        layout, memory = self.layout, np.empty(self.layout.span, np.uint8)
        if layout.span:
            driver().download(memory, self.address)
        return np.ndarray(layout.shape, layout.dtype, memory, 0, layout.strides)


def empty(layout: Layout) -> DeviceArray:
    gpu = driver()
    try:
        address, owner = gpu.allocate(layout.span) if layout.span else (0, None)
    except (MemoryError, OverflowError):
        raise out_of_memory(f"{layout.span:,} bytes") from None
    State.peak = max(State.peak, gpu.allocated_bytes())
    return DeviceArray(layout, address, owner)


def out_of_memory(wanted: str) -> OutOfMemoryError:
    return OutOfMemoryError(
        f"CUDA out of memory: cannot allocate {wanted} beside the {driver().allocated_bytes():,} "
        "in use; drop some tensors, or use a smaller batch"
    )


def on_host(array: Any) -> Array:
    return array.to_host() if type(array) is DeviceArray else array


def may_share_memory(first: Any, second: Any) -> bool:
    """NumPy's test of bounds, for arrays on either side."""
    if type(first) is not DeviceArray and type(second) is not DeviceArray:
        return np.may_share_memory(first, second)
    return (
        type(first) is type(second)
        and first.address < second.address + second.layout.span
        and second.address < first.address + first.layout.span
    )
