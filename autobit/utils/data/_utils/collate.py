"""Turning samples into tensors."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.device import CPU
from autobit.ops.copies.joining import stack
from autobit.ops.creation.from_data import on_host, tensor
from autobit.tensor import Tensor

__all__ = ["default_collate", "default_convert"]

_NOT_NUMBERS = "SUO"  # NumPy's kinds for text and objects
_ByType = dict[Any, Callable[..., Any]]

np_str_obj_array_pattern = re.compile(f"[{_NOT_NUMBERS}]")
default_collate_err_msg_format = (
    "default_collate: a sample holds {}; use tensors, arrays of numbers, numbers, "
    "strings, dicts and lists, or pass a collate_fn"
)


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


def collate(batch: Sequence[Any], *, collate_fn_map: _ByType | None = None) -> Any:
    """Go down the containers of the samples, and batch what they hold by the function for its type.

    Each function gets the column of values, and `collate_fn_map` by name.
    """
    first, functions = batch[0], collate_fn_map or {}
    function = functions.get(type(first))
    function = function or next(
        (x for kind, x in functions.items() if isinstance(first, kind)), None
    )
    if function is not None:
        return function(batch, collate_fn_map=collate_fn_map)
    if isinstance(first, Mapping):
        columns = {key: [sample[key] for sample in batch] for key in first}
        return _mapping_like(
            first, {key: collate(x, collate_fn_map=collate_fn_map) for key, x in columns.items()}
        )
    if isinstance(first, Sequence) and not isinstance(first, str):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(
                f"default_collate: got sequences of lengths {sorted(lengths)}; give each element "
                "of the batch an equal size, or pass a collate_fn that pads them"
            )
        items = [collate(column, collate_fn_map=collate_fn_map) for column in zip(*batch)]
        return _sequence_like(first, items)
    raise TypeError(default_collate_err_msg_format.format(type(first).__name__))


def collate_tensor_fn(batch: Sequence[Any], *, collate_fn_map: _ByType | None = None) -> Any:
    """Stack tensors."""
    return stack(list(batch))


def collate_numpy_array_fn(batch: Sequence[Any], *, collate_fn_map: _ByType | None = None) -> Any:
    """Batch arrays as their tensors are batched."""
    if dtypes.kind_of(batch[0].dtype) in _NOT_NUMBERS:
        raise TypeError(default_collate_err_msg_format.format(f"an array of {batch[0].dtype}"))
    is_stacked = (collate_fn_map or {}).get(Tensor) is collate_tensor_fn
    forms = {(x.dtype, x.shape) if type(x) is np.ndarray else None for x in batch}
    # Vectors have no memory order to keep, and a tensor for each would cost more than the copy.
    if is_stacked and forms == {(batch[0].dtype, batch[0].shape)} and batch[0].ndim < 2:
        return on_host(np.array(batch))
    return collate([on_host(array) for array in batch], collate_fn_map=collate_fn_map)


def collate_int_fn(batch: Sequence[Any], *, collate_fn_map: _ByType | None = None) -> Any:
    """A vector of the numbers, in the dtype that `tensor` picks."""
    return tensor(batch, device=CPU)


def collate_float_fn(batch: Sequence[Any], *, collate_fn_map: _ByType | None = None) -> Any:
    """A vector of the numbers, in double precision."""
    is_complex = isinstance(batch[0], complex)
    return tensor(batch, device=CPU, dtype=dtypes.complex128 if is_complex else dtypes.float64)


def collate_str_fn(batch: Sequence[Any], *, collate_fn_map: _ByType | None = None) -> Any:
    """The strings as they are."""
    return batch


collate_numpy_scalar_fn = collate_int_fn
default_collate_fn_map: _ByType = {
    Tensor: collate_tensor_fn,
    np.ndarray: collate_numpy_array_fn,
    (np.bool_, np.number): collate_numpy_scalar_fn,
    float: collate_float_fn,
    complex: collate_float_fn,
    int: collate_int_fn,
    str: collate_str_fn,
    bytes: collate_str_fn,
}


def default_collate(batch: Sequence[Any]) -> Any:
    """One batch with the structure of a sample, whose tensors, arrays and numbers are stacked.

    Strings stay as they are, a tuple becomes a list, and Python's floats become float64. An entry
    in `_utils.collate.default_collate_fn_map` teaches it another type.
    """
    return collate(batch, collate_fn_map=default_collate_fn_map)
