"""The flat blocks of memory that a checkpoint keeps beside its pickle."""

from __future__ import annotations

from typing import IO, Any, NamedTuple

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array, allocate
from autobit.serialization.errors import CheckpointError

_CHUNK = 1 << 24


class StorageType(NamedTuple):
    """Stands for one of PyTorch's storage classes: the elements in the file, and in memory."""

    name: str
    stored: np.dtype[Any]
    loaded: dtypes.dtype


def _plain(name: str, dtype: dtypes.dtype) -> StorageType:
    return StorageType(name, dtype._numpy, dtype)


STORAGE_TYPES = {
    dtype: _plain(f"torch.{name}Storage", dtype)
    for name, dtype in {
        "Bool": dtypes.bool,
        "Byte": dtypes.uint8,
        "Char": dtypes.int8,
        "Short": dtypes.int16,
        "Int": dtypes.int32,
        "Long": dtypes.int64,
        "Half": dtypes.float16,
        "Float": dtypes.float32,
        "Double": dtypes.float64,
        "ComplexFloat": dtypes.complex64,
        "ComplexDouble": dtypes.complex128,
    }.items()
}
BFLOAT16 = StorageType("torch.BFloat16Storage", np.dtype(np.uint16), dtypes.float32)
UNTYPED = _plain("torch.storage.UntypedStorage", dtypes.uint8)


def decode(kind: StorageType, data: Array, byteorder: Any = "little") -> Array:
    """The elements that the flat bytes `data` stand for, on that memory where possible."""
    elements = data.view(kind.stored.newbyteorder(byteorder)).astype(kind.stored, copy=False)
    if kind is BFLOAT16:
        # A bfloat16 is the upper half of the float32 of the same value.
        return np.left_shift(elements, 16, dtype=np.uint32).view(np.float32)
    if kind.loaded is dtypes.bool:
        # Generated loops rely on a bool being 0 or 1.
        return data != 0
    return elements.view(kind.stored)


def encode(elements: Array) -> memoryview:
    """Flat elements as little-endian bytes."""
    return elements.astype(elements.dtype.newbyteorder("<"), copy=False).view(np.uint8).data


def read_bytes(file: IO[bytes], count: int) -> Array:
    """The next `count` bytes of a file, on new aligned memory."""
    data = allocate((count,), np.dtype(np.uint8))
    filled = 0
    while filled < count:
        chunk = file.read(min(_CHUNK, count - filled))
        if not chunk:
            raise CheckpointError(f"a storage ends after {filled} of its {count} bytes")
        data[filled : filled + len(chunk)] = np.frombuffer(chunk, np.uint8)
        filled += len(chunk)
    return data
