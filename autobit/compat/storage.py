"""The classes of a tensor's memory."""

import io
from typing import Any

from autobit.serialization import load
from autobit.tensor.storages import TypedStorage, UntypedStorage, _StorageBase as _StorageBase

__all__ = ["TypedStorage", "UntypedStorage"]


def _load_from_bytes(b: bytes) -> Any:
    """What a plain pickle of one of PyTorch's tensors calls for the storage."""
    return load(io.BytesIO(b))
