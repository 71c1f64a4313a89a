"""`.safetensors` files, through the library of that name, which is an optional dependency.

These functions have the signatures of those in `safetensors.torch`, and take their place when
autobit stands in for PyTorch. The originals write a tensor's memory without regard to its bits.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import wrap
from autobit.core.device import CPU, DeviceLike, as_device
from autobit.core.layout import Array
from autobit.core.loaded_weights import mark_loaded
from autobit.core.loading import load_module
from autobit.dispatch import read as read_values
from autobit.serialization.errors import CheckpointError
from autobit.serialization.files import Path, replacing
from autobit.serialization.storages import decode
from autobit.serialization.streams import Source
from autobit.tensor import Tensor

_METADATA = "__metadata__"
_DTYPES = {
    "BOOL": dtypes.bool,
    "U8": dtypes.uint8,
    "U16": dtypes.uint16,
    "U32": dtypes.uint32,
    "U64": dtypes.uint64,
    "I8": dtypes.int8,
    "I16": dtypes.int16,
    "I32": dtypes.int32,
    "I64": dtypes.int64,
    "F16": dtypes.float16,
    "BF16": dtypes.bfloat16,
    "F32": dtypes.float32,
    "F64": dtypes.float64,
    "C64": dtypes.complex64,
}


def is_start(head: bytes) -> bool:
    """Whether the first bytes of a file are a modest length and then JSON."""
    return head[4:9] == b"\0\0\0\0{"


def _library(name: str) -> Any:
    try:
        return load_module(name)
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "a .safetensors file needs the safetensors library; run `pip install safetensors`",
            name="safetensors",
        ) from None


def _shown(name: object, tensor: object) -> Array:
    if not (isinstance(name, str) and isinstance(tensor, Tensor)):
        raise ValueError(
            f"save: a .safetensors file holds tensors under names, but got {name!r}: "
            f"{type(tensor).__name__}; save a state_dict(), or use a .pt file"
        )
    if name == _METADATA:
        raise ValueError(f"save: .safetensors keeps the name {name!r} for itself; use a .pt file")
    if tensor.dtype is dtypes.complex128:
        raise ValueError(f"save: {name!r} is complex128, which .safetensors lacks; use a .pt file")
    return np.asarray(read_values(tensor, "save()"), order="C")


def save(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """The bytes of a file with the shown values of these tensors."""
    if not isinstance(tensors, Mapping):
        raise ValueError(
            f"save: a .safetensors file holds a dict of tensors, not a {type(tensors).__name__}; "
            "save a state_dict(), or use a .pt file"
        )
    arrays = {name: _shown(name, tensor) for name, tensor in tensors.items()}
    return _library("safetensors.numpy").save(arrays, metadata)


def save_file(
    tensors: Mapping[str, Tensor], filename: Path, metadata: dict[str, str] | None = None
) -> None:
    """Write tensors to a file, atomically."""
    data = save(tensors, metadata)
    with replacing(filename) as file:
        file.write(data)


def read(source: Source) -> dict[str, Tensor]:
    """The tensors of the file that starts where `source` stands, and that other data may follow."""
    start = source.tell()
    header = json.loads(source.read(int.from_bytes(source.read(8), "little")))
    ends = [entry["data_offsets"][1] for name, entry in header.items() if name != _METADATA]
    length = source.tell() - start + max([0, *ends])
    source.seek(start)
    return load(source.read(length))


def load(data: bytes) -> dict[str, Tensor]:
    """The tensors in the bytes of a file, in order of name."""
    tensors = {}
    for name, entry in sorted(_library("safetensors").deserialize(data)):
        if entry["dtype"] not in _DTYPES:
            raise CheckpointError(f"{name!r} has the dtype {entry['dtype']}, which autobit lacks")
        elements = decode(_DTYPES[entry["dtype"]], np.frombuffer(entry["data"], np.uint8))
        array = np.require(elements, requirements=["A", "W"]).reshape(entry["shape"])
        tensors[name] = mark_loaded(wrap(array))
    return tensors


def moved(tensors: dict[str, Tensor], device: DeviceLike) -> dict[str, Tensor]:
    return {name: tensor.to(device) for name, tensor in tensors.items()}


def load_file(
    filename: Path, device: DeviceLike = "cpu", *, backend: str = "mmap"
) -> dict[str, Tensor]:
    """The tensors in a file. They are read into memory, whichever `backend` is named."""
    where = as_device("load_file", device or CPU)
    with open(filename, "rb") as file:
        return moved(load(file.read()), where)
