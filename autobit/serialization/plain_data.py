"""Stand-ins for the functions through which bytes and NumPy's values are pickled.

The originals do more than build data: they import codecs by name, allocate any size, and turn
bytes into pointers to objects.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autobit.core.device import layout, strided
from autobit.core.layout import Array
from autobit.core.shapes import MAX_DIMS
from autobit.serialization.errors import CheckpointError, expect


def encode(text: str, encoding: str) -> bytes:
    """Protocol 2 has no bytes, and writes them as Latin-1 text."""
    if encoding not in ("latin1", "latin-1"):
        raise CheckpointError(f"it asks for the codec {encoding!r}")
    return str.encode(text, "latin1")


def as_bytes(data: bytes = b"") -> bytes:
    """`bytes`, of data and never of a size."""
    return b"" + data


def as_bytearray(data: Any = b"", encoding: str | None = None) -> bytearray:
    """`bytearray`, of data and never of a size."""
    return bytearray(as_bytes(data) if encoding is None else encode(data, encoding))


def numpy_dtype(code: str, align: bool = False, copy: bool = True) -> np.dtype[Any]:
    """A dtype of numbers, times or text, of which `finish_dtype` may change this copy."""
    dtype = np.dtype(str(code), False, True)
    if dtype.kind not in "biufcmMSU":
        raise CheckpointError(f"it holds a NumPy value of dtype {dtype}; save numbers or text")
    return dtype


def finish_dtype(dtype: Any, state: tuple[Any, ...]) -> None:
    """Take the byte order and the unit of time from a dtype's pickled state, and nothing else."""
    model = dtype
    if dtype.kind in "mM":
        unit, count, *_ = state[8][1]
        model = np.dtype(f"{dtype.kind}8[{count:d}{unit.decode()}]")
    version, _, *rest = model.__reduce__()[2]
    if model.kind != dtype.kind:
        raise CheckpointError("it is damaged, for a NumPy time has no known unit")
    dtype.__setstate__((version, state[1], *rest))


def empty_array(cls: type[Array], shape: object, code: object) -> Array:
    """The array that a pickled state then fills. A subclass is one that the user has allowed."""
    if not issubclass(cls, np.ndarray):
        raise CheckpointError(f"it gives {cls!r} as the class of a NumPy array, so it is damaged")
    return np.ndarray.__new__(cls, 0, np.int8)


def fill_array(array: Array, state: tuple[Any, ...]) -> None:
    """Give an array its pickled state, if that holds the bytes that its shape needs."""
    *_, shape, dtype, _, data = state
    sizes = [expect(n, int, "a size") for n in expect(shape, tuple, "an array's shape")]
    itemsize = expect(dtype, np.dtype, "an array's dtype").itemsize
    fits = len(sizes) <= MAX_DIMS and math.prod(max(abs(n), 1) for n in sizes) < 2**59
    if not fits or math.prod(sizes) * itemsize != len(data):
        raise CheckpointError("it is damaged, for the bytes of a NumPy array do not fit its shape")
    array.__setstate__(state)


def array_from_buffer(
    data: bytes, dtype: np.dtype[Any], shape: Any, order: Any, axes: Any = None
) -> Array:
    """An array as protocol 5 writes it. With `axes`, it lies in memory as a permutation of them."""
    flat = np.frombuffer(data, dtype).copy()
    return flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)


def numpy_scalar(dtype: np.dtype[Any], data: bytes) -> Any:
    """One NumPy number, time or text."""
    return np.frombuffer(data, dtype, 1)[0] if dtype.itemsize else dtype.type()


def layout_named(name: str) -> layout:
    """A layout, as PyTorch writes it."""
    if name != "torch.strided":
        raise CheckpointError(f"it names the layout {name!r}; save dense tensors")
    return strided
