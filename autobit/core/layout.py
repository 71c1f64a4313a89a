"""Where a tensor's elements lie in memory. Strides and offsets are in bytes, as in NumPy."""

from __future__ import annotations

import ctypes
import functools
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from autobit.core import gpu
from autobit.core.device import CPU, CUDA, as_device, device as Device
from autobit.core.dtypes import is_narrow, kind_of
from autobit.core.gpu import DeviceArray
from autobit.core.symbols import Sym, as_index, is_symbolic

Array: TypeAlias = "np.ndarray[Any, Any]"
Shape: TypeAlias = tuple[int, ...]

CACHE_LINE = 64
# NumPy aligns to 16 bytes, so half of all vector stores would straddle two lines.
_ALIGNED_FROM = 1 << 16
_BYTE = np.dtype(np.uint8)
_ANCHOR = np.empty(1, _BYTE)
# Where an array has its address, by NumPy's C interface. Asking for it takes ten times as long.
ARRAY_DATA = object.__basicsize__
_word_at = ctypes.c_size_t.from_address

# glibc returns freed memory to the system, to fault it in again page by page, unless it has seen a
# larger block freed (mallopt(3), M_MMAP_THRESHOLD). So show it one, whose pages are never touched.
np.empty(31 << 20, np.uint8)


# Whether any tensor has been anywhere but on the CPU. Until then no op needs to look.
elsewhere: list[None] = []
# Likewise, whether any has been a narrow float.
narrow_in_use: list[None] = []

_MOST_RECENT = 1 << 14
_recent: dict[tuple[Any, ...], Layout] = {}
_alive: dict[tuple[Any, ...], weakref.ref[Layout]] = {}
recent_layout = _recent.get  # by `(dtype, shape, strides, bits)`, for code that cannot spare a call


class Layout:
    """How a tensor reads memory, from its first element on. Where that lies is no part of it.

    Equal layouts are one object, so a layout is quick to compare and to hash, and whatever is
    worked out for it can be kept under it. It names its storage's device, so that nothing which is
    kept for one device is ever found for another.
    """

    __slots__ = (
        "__weakref__", "_order", "bits", "device", "dtype", "is_contiguous", "itemsize", "kind",
        "ndim", "shape", "size", "span", "strides",
    )  # fmt: skip

    dtype: np.dtype[Any]
    kind: str  # `dtype.kind`, but "f" for bfloat16 too
    shape: Shape
    strides: Shape
    bits: int
    device: Device
    ndim: int
    size: int
    itemsize: int
    span: int  # the bytes from the start of the first element to the end of the last
    is_contiguous: bool  # row-major, with no gaps
    _order: Shape | None  # empty until it is first asked for

    def __new__(
        cls, dtype: np.dtype[Any], shape: Shape, strides: Shape, bits: int = 0, device: Device = CPU
    ) -> Layout:
        key: tuple[Any, ...] = dtype, shape, strides, bits
        if device is not CPU:
            key += (device.type,)  # which is quicker to hash
        return _recent.get(key) or cls._found_or_made(key, device)

    @classmethod
    def _found_or_made(cls, key: tuple[Any, ...], device: Device) -> Layout:
        if len(_recent) >= _MOST_RECENT:
            _recent.clear()
            for other, reference in _alive.copy().items():
                if reference() is None:
                    _alive.pop(other, None)
        new = object.__new__(cls)
        new.dtype, new.bits, new.device = key[0], int(key[3]), device
        new.kind, new._order = kind_of(new.dtype), ()
        if not narrow_in_use and is_narrow(new.dtype):
            narrow_in_use.append(None)
        # NumPy's integers would find this layout too, and must not show in its shape.
        new.shape, new.strides = tuple(map(as_index, key[1])), tuple(map(as_index, key[2]))
        new.ndim, new.size, new.itemsize = len(new.shape), math.prod(new.shape), new.dtype.itemsize
        steps = [*zip(new.shape, new.strides)]
        new.span = new.size and new.itemsize + sum([(n - 1) * stride for n, stride in steps])
        new.is_contiguous = not new.size or _has_no_gaps(steps[::-1], new.itemsize)
        if device is not CPU and not elsewhere:
            elsewhere.append(None)
        if (layout := _alive.setdefault(key, weakref.ref(new))()) is None:
            _alive[key], layout = weakref.ref(new), new
        _recent[key] = layout
        return layout

    @classmethod
    def of(cls, array: Array, bits: int = 0) -> Layout:
        try:
            return cls(array.dtype, array.shape, array.strides, bits)
        except AttributeError:
            return _on_gpu(array).layout.replace(bits=bits)

    @classmethod
    def dense(
        cls, dtype: np.dtype[Any], shape: Shape, order: Sequence[int] | None = None
    ) -> Layout:
        """That of new memory. `order` lists the dimensions from outermost to innermost."""
        return cls(dtype, shape, dense_strides(shape, dtype.itemsize, order))

    def replace(
        self,
        *,
        dtype: np.dtype[Any] | None = None,
        shape: Shape | None = None,
        strides: Shape | None = None,
        bits: int | None = None,
        device: Device | None = None,
    ) -> Layout:
        return Layout(
            self.dtype if dtype is None else dtype,
            self.shape if shape is None else shape,
            self.strides if strides is None else strides,
            self.bits if bits is None else bits,
            device or self.device,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _layout_on, (str(self.device), self.dtype, self.shape, self.strides, self.bits)

    def __repr__(self) -> str:
        where = "" if self.device is CPU else f", {self.device}"
        return f"Layout({self.dtype}, {self.shape}, {self.strides}, {self.bits}{where})"

    @property
    def is_symbolic(self) -> bool:
        """See Note [Sizes as symbols]."""
        return Sym in map(type, self.shape + self.strides)

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def is_dense(self) -> bool:
        """Whether it has no gaps in row-major order or in column-major order."""
        return self.is_contiguous or _has_no_gaps(zip(self.shape, self.strides), self.itemsize)

    def is_dense_in(self, order: Sequence[int] | None) -> bool:
        """Whether it has no gaps with its dimensions in this order, the outermost first."""
        dims = range(self.ndim) if order is None else order
        steps = [(self.shape[dim], self.strides[dim]) for dim in reversed(dims)]
        return not self.size or _has_no_gaps(steps, self.itemsize)

    @property
    def order(self) -> Shape | None:
        """The memory order that a copy keeps."""
        if self.is_contiguous:
            return None
        if self._order == ():
            self._order = memory_order(self.shape, [broadcast_strides(self, self.shape)])
        return self._order

    def over(self, memory: Array, offset: int = 0) -> Array:
        """An array with this layout on flat `memory`. NumPy checks the bounds."""
        if elsewhere and isinstance(memory, DeviceArray):
            return memory.window(self, offset)
        if 0 in self.shape:
            offset = min(offset, memory.nbytes)
        return np.ndarray(self.shape, self.dtype, memory, offset, self.strides)

    def within(self, array: Array, offset: int) -> Array:
        """The same on the memory of an array, from its first element on."""
        if elsewhere and isinstance(array, DeviceArray):
            return array.window(self, offset)
        return self.over(array if array.flags.c_contiguous else memory_of(array), offset)

    def offsets(self) -> Array:
        """The offset of each element."""
        steps = (np.arange(n) * s for n, s in zip(self.shape, self.strides))
        return np.asarray(sum(np.ix_(*steps)))

    def overlaps_itself(self) -> bool:
        """Whether two elements share memory."""
        if self.is_contiguous:
            return False
        reach = self.dtype.itemsize
        for stride, size in sorted((s, n) for n, s in zip(self.shape, self.strides) if n > 1):
            if stride < reach:
                crowded = np.prod(self.shape, dtype=float) * self.dtype.itemsize > self.span
                if stride == 0 or crowded:
                    return True
                starts = np.sort(self.offsets(), axis=None)
                return bool((np.diff(starts) < self.dtype.itemsize).any())
            reach += (size - 1) * stride
        return False


def _layout_on(where: str, dtype: np.dtype[Any], shape: Shape, strides: Shape, bits: int) -> Layout:
    """For copies and pickles, which would not keep the identity of a device."""
    return Layout(dtype, shape, strides, bits, as_device("Layout", where))


class Window(NamedTuple):
    """A view of a tensor: its layout, and its start in bytes from that tensor's first element."""

    layout: Layout
    offset: int = 0


def _has_no_gaps(innermost_first: Iterable[tuple[int, int]], reach: int) -> bool:
    for size, stride in innermost_first:
        if size != 1 and stride != reach:
            return False
        reach *= size
    return True


def _on_gpu(array: Any) -> DeviceArray:
    """For what has turned out to be no array. Asking beforehand would slow the CPU's."""
    if type(array) is not DeviceArray:
        raise TypeError(f"expected an array, got {type(array).__name__}")
    return array


def address(array: Array) -> int:
    """The address of the first element."""
    if isinstance(array, np.ndarray):
        return _word_at(id(array) + ARRAY_DATA).value
    return _on_gpu(array).address


def uploaded(array: Array) -> Any:
    """A copy on the GPU, with the same strides."""
    copy = gpu.empty(Layout.of(array))
    copy.fill_from(memory_of(array))
    return copy


def restrided(array: Array, shape: Shape, strides: Shape) -> Array:
    """A view from the same first element, which must stay within the elements of `array`."""
    if array.flags.forc and array.size:
        return np.ndarray(shape, array.dtype, array, 0, strides)
    return as_strided(array, shape, strides)


def memory_of(array: Array) -> Array:
    """The flat bytes from an array's first element to the end of its last."""
    if elsewhere and isinstance(array, DeviceArray):
        return array.window(Layout(_BYTE, (array.layout.span,), (1,)), 0)
    count = Layout.of(array).span // array.itemsize
    return restrided(array, (count,), (array.itemsize,)).view(np.uint8)


def addresses(offset: int, shape: Shape, strides: Shape) -> Array:
    """An array of bytes on no memory, for `np.shares_memory` alone: it must never be read."""
    return as_strided(_ANCHOR, (2, *shape), (offset, *strides))[1]


def dense_strides(shape: Shape, itemsize: int, order: Sequence[int] | None = None) -> Shape:
    """Strides without gaps. `order` lists the dimensions from outermost to innermost."""
    strides = [0] * len(shape)
    for dim in reversed(range(len(shape)) if order is None else order):
        strides[dim] = itemsize
        itemsize *= max(shape[dim], 1)
    return tuple(strides)


def broadcast_strides(layout: Layout, shape: Shape) -> Shape:
    """The strides with which `layout` is read when it is broadcast to `shape`."""
    own = tuple(s if n != 1 else 0 for n, s in zip(layout.shape, layout.strides))
    return (0,) * (len(shape) - len(own)) + own


def memory_order(shape: Shape, operand_strides: Sequence[Shape]) -> Shape | None:
    """The order of a result's dimensions in memory, outermost first; None when row-major.

    For each pair of dimensions, the first operand that steps along both decides.
    """

    def outside(first: int, second: int) -> bool | None:
        for strides in operand_strides:
            if strides[first] and strides[second] and strides[first] != strides[second]:
                return strides[first] > strides[second]
        return None

    order = list(reversed(range(len(shape))))
    for start in range(1, len(order)):
        moving = start
        for inner in reversed(range(start)):
            swap = outside(order[inner], order[moving])
            if swap:
                order[inner], order[moving] = order[moving], order[inner]
                moving = inner
            elif swap is not None:
                break
    order.reverse()
    return None if order == sorted(order) else tuple(order)


def order_of(array: Array) -> Shape | None:
    """`Layout.order`, for a kernel."""
    return None if array.flags.c_contiguous else Layout.of(array).order


def _on_cache_lines(layout: Layout, size: int) -> Array:
    memory: Any = np.empty(size, _BYTE)
    skip = -address(memory) % CACHE_LINE
    return np.ndarray(layout.shape, layout.dtype, memory, skip, layout.strides)


def allocator(layout: Layout) -> Callable[[], Array]:
    """Makes uninitialised memory with this layout, quickly."""
    dtype, shape, strides = layout.dtype, layout.shape, layout.strides
    if layout.device is CUDA:
        return functools.partial(gpu.empty, layout)  # type: ignore[return-value]
    if layout.span >= _ALIGNED_FROM:
        return functools.partial(_on_cache_lines, layout, layout.span + CACHE_LINE)
    if strides == dense_strides(shape, dtype.itemsize):
        return functools.partial(np.empty, shape, dtype)
    return lambda: layout.over(np.empty(layout.span, _BYTE))


def too_large(shape: Shape, dtype: np.dtype[Any]) -> RuntimeError:
    return RuntimeError(f"cannot allocate a {dtype} tensor of shape {list(shape)}; check the sizes")


def refuse_if_too_large(op: str, error: Exception) -> None:
    """Raise PyTorch's kind of error, if this is one of NumPy's for an array that it cannot make."""
    phrases = "array is too big", "dimensions too large", "Maximum allowed"
    if isinstance(error, MemoryError) or any(phrase in str(error) for phrase in phrases):
        raise RuntimeError(f"{op}: cannot allocate memory ({error}); check the sizes") from None


def check_room(op: str, shape: Sequence[int], itemsize: int, device: Device = CPU) -> None:
    """Refuse a result that the system has no memory for, before any work is spent on its parts."""
    size = math.prod(shape) * itemsize
    if not is_symbolic(size) and size >= _ALIGNED_FROM and device is CPU:
        try:
            np.empty(size, _BYTE)  # its pages are never touched
        except (MemoryError, ValueError, OverflowError):
            raise RuntimeError(
                f"{op}: cannot allocate a result of shape {list(shape)}; check the sizes"
            ) from None


def allocate(shape: Shape, dtype: np.dtype[Any], order: Shape | None = None) -> Array:
    """Uninitialised dense memory, with its dimensions in `order`."""
    try:
        size = math.prod(shape) * dtype.itemsize
        if size < _ALIGNED_FROM and order is None:
            return np.empty(shape, dtype)
        layout = Layout.dense(dtype, shape, order)
        if size < _ALIGNED_FROM:
            return layout.over(np.empty(size, _BYTE))
        return _on_cache_lines(layout, size + CACHE_LINE)
    except (MemoryError, ValueError, OverflowError):
        raise too_large(shape, dtype) from None
