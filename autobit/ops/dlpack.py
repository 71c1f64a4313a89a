"""Memory shared with other array libraries through DLPack, which knows nothing of the bits."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core.bits import CONJ, NEG
from autobit.core.device import DeviceLike, check_device
from autobit.dispatch import read
from autobit.ops.constructors import as_tensor, obstacle_to_sharing

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["from_dlpack"]

_CPU = 1, 0  # DLPack's device type and number


class _Capsule:
    """A bare capsule, behind the protocol that NumPy expects."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **requests: Any) -> Any:
        return self.capsule


def from_dlpack(ext_tensor: Any, *, device: DeviceLike = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of another library's CPU array, or of a DLPack capsule.

    `copy` forces or forbids a copy. By default there is one only if the memory cannot be shared.
    """
    check_device("from_dlpack", device)
    source: Any = ext_tensor
    if type(source).__name__ == "PyCapsule":
        source = _Capsule(source)
    elif not hasattr(source, "__dlpack__"):
        raise TypeError(
            f"from_dlpack: {type(source).__name__} has no __dlpack__ method; use autobit.tensor"
        )
    elif hasattr(source, "resolve_neg") and source.is_neg():
        # PyTorch would export a neg view with the wrong sign.
        if not copy:
            raise _bit_error("from_dlpack", "neg")
        source = source.resolve_neg()
    array = np.from_dlpack(source, copy=copy)
    if copy is False and (obstacle := obstacle_to_sharing(array)):
        raise BufferError(f"from_dlpack: the array has {obstacle}; leave copy=False out")
    return as_tensor(array)


def _bit_error(op: str, bit: str) -> BufferError:
    return BufferError(
        f"{op}: DLPack cannot carry the {bit} bit; call resolve_{bit}() first, or pass copy=True"
    )


class Methods:
    def __dlpack__(
        self: Any,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A DLPack capsule of the tensor's memory. A bit view needs `copy=True`."""
        if self.requires_grad:
            raise BufferError("__dlpack__: the tensor requires gradient; use tensor.detach()")
        if self._bits & NEG and not copy:
            raise _bit_error("__dlpack__", "neg")
        if self._bits & CONJ and not copy:
            raise _bit_error("__dlpack__", "conj")
        if stream not in (None, -1):
            raise BufferError(f"__dlpack__: the CPU has no stream {stream}; leave it out")
        array = read(self, "__dlpack__()")
        return array.__dlpack__(max_version=max_version, dl_device=dl_device, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU
