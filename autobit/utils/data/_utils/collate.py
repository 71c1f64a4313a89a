"""Turning samples into tensors."""

from __future__ import annotations

import copy
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.device import CPU
from autobit.ops.copies.joining import stack
from autobit.ops.creation.from_data import on_host, tensor
from autobit.tensor import Tensor

__all__ = ["default_collate", "default_convert"]

_NOT_NUMBERS = "SUO"  # NumPy's kinds for text and objects


def _mapping_like(model: Mapping[Any, Any], entries: dict[Any, Any]) -> Any:
    if isinstance(model, MutableMapping):
        result = copy.copy(model)
        result.update(entries)
        return result
    try:
        return type(model)(entries)  # type: ignore[call-arg]
    except TypeError:
        return entries


def _sequence_like(model: Any, items: list[Any]) -> Any:
    if isinstance(model, tuple):
        return type(model)(*items) if hasattr(model, "_fields") else items
    try:
        return type(model)(items)
    except TypeError:
        return items


def default_convert(data: Any) -> Any:
    """One sample, with a tensor for each NumPy array or scalar in it."""
    if isinstance(data, (np.ndarray, np.generic)):
        return data if dtypes.kind_of(data.dtype) in _NOT_NUMBERS else on_host(data)
    if isinstance(data, Mapping):
        return _mapping_like(data, {key: default_convert(data[key]) for key in data})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _sequence_like(data, [default_convert(item) for item in data])
    return data


def default_collate(batch: Sequence[Any]) -> Any:
    """One batch with the structure of a sample, whose tensors, arrays and numbers are stacked.

    Strings stay as they are, a tuple becomes a list, and Python's floats become float64.
    """
    first = batch[0]
    if isinstance(first, Tensor):
        return stack(list(batch))
    if isinstance(first, np.ndarray) and dtypes.kind_of(first.dtype) not in _NOT_NUMBERS:
        return stack([on_host(array) for array in batch])
    if isinstance(first, (np.number, np.bool_, int)):
        return tensor(batch, device=CPU)
    if isinstance(first, (float, complex)):
        return tensor(
            batch,
            device=CPU,
            dtype=dtypes.float64 if isinstance(first, float) else dtypes.complex128,
        )
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, Mapping):
        return _mapping_like(first, {k: default_collate([x[k] for x in batch]) for k in first})
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(
                f"default_collate: got sequences of lengths {sorted(lengths)}; give each element "
                "of the batch an equal size, or pass a collate_fn that pads them"
            )
        return _sequence_like(first, [default_collate(column) for column in zip(*batch)])
    found = f"an array of {first.dtype}" if isinstance(first, np.ndarray) else type(first).__name__
    raise TypeError(
        f"default_collate: a sample holds {found}; use tensors, arrays of numbers, numbers, "
        "strings, dicts and lists, or pass a collate_fn"
    )
