"""The flat blocks of memory that a checkpoint keeps beside its pickle."""

from __future__ import annotations

from typing import IO, Any, NamedTuple

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array, allocate
from autobit.serialization.errors import CheckpointError

_CHUNK = 1 << 24


class StorageType(NamedTuple):
    """Stands for one of PyTorch's storage classes."""

    name: str
    dtype: dtypes.dtype


# The wide unsigned integers have none, and lie on untyped storages.
STORAGE_TYPES = {
    dtype: StorageType(f"torch.{name}Storage", dtype)
    for name, dtype in {
        "Bool": dtypes.bool,
        "Byte": dtypes.uint8,
        "Char": dtypes.int8,
        "Short": dtypes.int16,
        "Int": dtypes.int32,
        "Long": dtypes.int64,
        "Half": dtypes.float16,
        "BFloat16": dtypes.bfloat16,
        "Float": dtypes.float32,
        "Double": dtypes.float64,
        "ComplexFloat": dtypes.complex64,
        "ComplexDouble": dtypes.complex128,
    }.items()
}
UNTYPED = StorageType("torch.storage.UntypedStorage", dtypes.uint8)


def decode(dtype: dtypes.dtype, data: Array, byteorder: Any = "little") -> Array:
    """The elements that the flat bytes `data` stand for, on that memory where possible."""
    if dtype is dtypes.bool:
        # Generated loops rely on a bool being 0 or 1.
        return data != 0
    # ml_dtypes takes no notice of a byte order.
    stored = np.dtype(np.uint16) if dtype is dtypes.bfloat16 else dtype._numpy
    return data.view(stored.newbyteorder(byteorder)).astype(stored, copy=False).view(dtype._numpy)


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
