"""What libraries and pickles take from inside PyTorch."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from autobit.core.dtypes import as_dtype, dtype
from autobit.ops.copies.joining import cat
from autobit.serialization import tensors as _tensors
from autobit.tensor import Tensor
from autobit.tensor.storages import is_storage
from autobit.utils.data._utils.worker import Failure


def _flatten_dense_tensors(tensors: Sequence[Tensor]) -> Tensor:
    """All their elements in one row."""
    rows = [x.contiguous().view(-1) for x in tensors]
    return rows[0] if len(rows) == 1 else cat(rows)


def _unflatten_dense_tensors(flat: Tensor, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Views of one row, with the shapes of `tensors`."""
    sizes = [x.numel() for x in tensors]
    return tuple([row.view(x.shape) for row, x in zip(flat[: sum(sizes)].split(sizes), tensors)])


def _element_size(dtype: dtype) -> int:
    return as_dtype("_element_size", dtype).itemsize


def _get_device_index(device: Any, optional: bool = False, allow_cpu: bool = False) -> int:
    """The number of an accelerator. The CPU's is -1."""
    if isinstance(device, int):
        return device
    kind, _, index = str(device).partition(":")
    if kind == "cpu" and not allow_cpu:
        raise ValueError("_get_device_index: got the CPU, which has no index; pass allow_cpu=True")
    if kind != "cpu" and not (index or optional):
        raise ValueError(f"_get_device_index: {device} has no index; pass one, or optional=True")
    return int(index) if index and kind != "cpu" else -1


def _taking_storages(rebuild: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`load` passes a storage as a flat tensor, and other callers pass the object."""
    return lambda storage, *args: rebuild(
        storage._as_tensor() if is_storage(storage) else storage, *args
    )


_rebuild_tensor = _rebuild_tensor_v2 = _taking_storages(_tensors.rebuild)
_rebuild_tensor_v3 = _taking_storages(_tensors.rebuild_as)
_rebuild_meta_tensor_no_storage = _tensors.rebuild_on_meta
_rebuild_parameter = _tensors.rebuild_parameter
_rebuild_parameter_with_state = _tensors.rebuild_parameter_with_state


class ExceptionWrapper:
    """The exception that is being handled, to be raised again in another thread or process."""

    def __init__(self, exc_info: Any = None, where: str = "in background") -> None:
        error: Any = (exc_info or sys.exc_info())[1]
        self.exc_type = type(error)
        self.exc_msg, self.where = "".join(traceback.format_exception(error)), where
        self._failure = Failure(error, 0)
        self._failure.message = f"{type(error).__name__} was raised {where}:\n{self.exc_msg}"

    def reraise(self) -> NoReturn:
        """Raise one of the same class, with the first traceback in its message."""
        raise self._failure.exception()
