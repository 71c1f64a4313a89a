"""Where a tensor's elements lie in memory. Strides and offsets are in bytes, as in NumPy."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

Array: TypeAlias = "np.ndarray[Any, Any]"
Shape: TypeAlias = tuple[int, ...]

CACHE_LINE = 64
# NumPy aligns to 16 bytes, so half of all vector stores would straddle two lines.
_ALIGNED_FROM = 1 << 16
_BYTE = np.dtype(np.uint8)
_address_of, _first_byte = ctypes.addressof, ctypes.c_char.from_buffer

# glibc returns freed memory to the system, to fault it in again page by page, unless it has seen a
# larger block freed (mallopt(3), M_MMAP_THRESHOLD). So show it one, whose pages are never touched.
np.empty(31 << 20, np.uint8)


class Layout(NamedTuple):
    """How a tensor reads memory, from its first element on."""

    dtype: np.dtype[Any]
    shape: Shape
    strides: Shape
    bits: int = 0

    @classmethod
    def of(cls, array: Array, bits: int = 0) -> Layout:
        return cls(array.dtype, array.shape, array.strides, bits)

    @property
    def span(self) -> int:
        """The bytes from the start of the first element to the end of the last."""
        if 0 in self.shape:
            return 0
        return self.dtype.itemsize + sum((n - 1) * s for n, s in zip(self.shape, self.strides))

    def over(self, memory: Array, offset: int = 0) -> Array:
        """An array with this layout on flat `memory`. NumPy checks the bounds."""
        if 0 in self.shape:
            offset = min(offset, memory.nbytes)
        return np.ndarray(self.shape, self.dtype, memory, offset, self.strides)

    def offsets(self) -> Array:
        """The offset of each element."""
        steps = (np.arange(n) * s for n, s in zip(self.shape, self.strides))
        return np.asarray(sum(np.ix_(*steps)))

    def overlaps_itself(self) -> bool:
        """Whether two elements share memory."""
        if 0 in self.shape:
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


def address(array: Array) -> int:
    """The address of the first element."""
    return int(array.__array_interface__["data"][0])


def restrided(array: Array, shape: Shape, strides: Shape) -> Array:
    """A view from the same first element, which must stay within the elements of `array`."""
    if array.flags.forc and array.size:
        return np.ndarray(shape, array.dtype, array, 0, strides)
    return as_strided(array, shape, strides)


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
    """The memory order that a copy of `array` keeps."""
    if array.flags.c_contiguous:
        return None
    return memory_order(array.shape, [broadcast_strides(Layout.of(array), array.shape)])


def _on_cache_lines(layout: Layout, size: int) -> Array:
    memory: Any = np.empty(size, _BYTE)
    skip = -_address_of(_first_byte(memory)) % CACHE_LINE
    return np.ndarray(layout[1], layout[0], memory, skip, layout[2])


def allocator(layout: Layout) -> Callable[[], Array]:
    """Makes uninitialised memory with this layout, quickly."""
    dtype, shape, strides, _ = layout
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


def check_room(op: str, shape: Sequence[int], itemsize: int) -> None:
    """Refuse a result that the system has no memory for, before any work is spent on its parts."""
    size = math.prod(shape) * itemsize
    if size >= _ALIGNED_FROM:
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
        layout = Layout(dtype, shape, dense_strides(shape, dtype.itemsize, order))
        if size < _ALIGNED_FROM:
            return layout.over(np.empty(size, _BYTE))
        return _on_cache_lines(layout, size + CACHE_LINE)
    except (MemoryError, ValueError, OverflowError):
        raise too_large(shape, dtype) from None
