"""Memory shared with other array libraries through DLPack, which knows nothing of the bits."""

from __future__ import annotations

import ctypes
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.bits import BIT_NAMED, bit_names
from autobit.core import dtypes, gpu
from autobit.core.base import TensorBase, layout_of, wrap
from autobit.core.device import CPU, CUDA, DeviceLike, as_device, with_values
from autobit.core.layout import Array, Layout, address
from autobit.core.storage import lend, no_values_error
from autobit.dispatch import read
from autobit.ops.creation.from_data import from_numpy, obstacle_to_sharing, on_host

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["from_dlpack", "to_dlpack"]

_CPU, _GPU = (1, 0), (2, 0)  # DLPack's device type and number
_UNVERSIONED, _VERSIONED = "dltensor", "dltensor_versioned"
# Where the struct in each kind of capsule has its type code, and after that the number of bits.
_TYPE_CODE_AT = {_UNVERSIONED: 20, _VERSIONED: 52}
_DEVICE_BEFORE_TYPE_CODE = 12
_UNSIGNED, _BFLOAT = 1, 4


class _Capsule:
    """A bare capsule, behind the protocol that NumPy expects."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **requests: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, ...]:
        return tuple(device_in(self.capsule))


class _Writable:
    """An array's memory without its read-only flag, for `np.asarray`."""

    def __init__(self, array: Array) -> None:
        self.owner = array
        self.__array_interface__ = array.__array_interface__ | {"data": (address(array), False)}


def _export(source: Any, to_cpu: bool, copy: bool | None) -> tuple[Any, bool]:
    """A capsule of another library's array, and whether that library has seen to `copy`."""
    if not hasattr(source, "__dlpack__"):
        raise TypeError(
            f"from_dlpack: {type(source).__name__} has no __dlpack__ method; use autobit.tensor"
        )
    if hasattr(source, "resolve_neg"):
        # PyTorch would export a neg view with the wrong sign.
        if copy:
            source = source.resolve_neg().resolve_conj()
        elif source.is_neg():
            raise _bit_error("from_dlpack", "neg")
    try:
        device = _CPU if to_cpu else None
        return source.__dlpack__(max_version=(1, 0), dl_device=device, copy=copy), True
    except TypeError:
        # The protocol's way to reach a library from before its version 1.
        return source.__dlpack__(), False


def _name_of(capsule: Any) -> str:
    # Python shows the name of a capsule nowhere else. Whoever consumes one renames it.
    name = re.search('"(.*)"', repr(capsule))
    if name is None or name[1] not in (_UNVERSIONED, _VERSIONED):
        raise RuntimeError(
            f"from_dlpack: got the invalid {capsule!r}; a capsule can be consumed only once, so "
            "export the array again"
        )
    return name[1]


def _type_of(capsule: Any) -> Any:
    """A capsule's type code and bits, to write to: NumPy can pass bfloat16 only as uint16."""
    name = _name_of(capsule)
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    start = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name.encode())
    return (ctypes.c_uint8 * 2).from_address(start + _TYPE_CODE_AT[name])


def device_in(capsule: Any) -> Any:
    return (ctypes.c_int32 * 2).from_address(
        ctypes.addressof(_type_of(capsule)) - _DEVICE_BEFORE_TYPE_CODE
    )


def _consume(capsule: Any) -> Any:
    """An array, or a `DeviceArray`."""
    is_versioned, element = _name_of(capsule) == _VERSIONED, _type_of(capsule)
    kind, number = device_in(capsule)
    driver = as_device("from_dlpack", number) and gpu.driver() if kind == _GPU[0] else None
    if is_bfloat16 := element[:] == [_BFLOAT, 16]:
        element[0] = _UNSIGNED
    if driver:
        found = driver.xp.from_dlpack(_Capsule(capsule))
        dtype = dtypes.bfloat16._numpy if is_bfloat16 else found.dtype
        start = driver.address_of(found)
        if (
            dtypes.of_numpy(dtype) is None
            or min(found.strides, default=0) < 0
            or start % dtype.itemsize
        ):
            raise BufferError(
                f"from_dlpack: got {dtype} with the strides {found.strides} on the GPU; pass a "
                "contiguous copy, in a dtype that autobit has"
            )
        return lend(gpu.DeviceArray(Layout(dtype, found.shape, found.strides), start, found))  # type: ignore[arg-type]
    array = np.from_dlpack(_Capsule(capsule))
    # Only a versioned capsule can say that it is read-only, and NumPy takes the others to be so.
    array = array if is_versioned else np.asarray(_Writable(array))
    return array.view(dtypes.bfloat16._numpy) if is_bfloat16 else array


def from_dlpack(ext_tensor: Any, *, device: DeviceLike = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of another library's array, or of a DLPack capsule.

    `copy` forces or forbids a copy. By default there is one only if the memory cannot be shared.
    A capsule can be consumed once.
    """
    where = with_values("from_dlpack", device)
    if type(ext_tensor).__name__ == "PyCapsule":
        capsule, knows_of_copy = ext_tensor, False
    else:
        capsule, knows_of_copy = _export(ext_tensor, device is not None and where is CPU, copy)
    array = _consume(capsule)
    is_on_gpu = type(array) is gpu.DeviceArray
    if device is not None and is_on_gpu != (where is CUDA):
        if copy is False:
            raise BufferError(f"from_dlpack: the array is not on {where}; leave copy=False out")
        return (wrap(array) if is_on_gpu else on_host(array)).to(where)
    if is_on_gpu:
        return wrap(array).clone() if copy and not knows_of_copy else wrap(array)
    if copy is False and (obstacle := obstacle_to_sharing(array)):
        raise BufferError(f"from_dlpack: the array has {obstacle}; leave copy=False out")
    array = array.copy(order="K") if copy and not knows_of_copy else array
    # As in `as_tensor`, a wide unsigned dtype has to be asked for.
    return (
        from_numpy(array) if copy is False or isinstance(ext_tensor, TensorBase) else on_host(array)
    )


def to_dlpack(tensor: Tensor) -> Any:
    """A DLPack capsule of the tensor's memory, without its history. A bit view is refused."""
    layout_of("to_dlpack", tensor)
    for name, bit in BIT_NAMED.items():
        if tensor._bits & bit:
            raise BufferError(
                f"to_dlpack: DLPack cannot carry the {name} bit; call resolve_{name}() first"
            )
    return tensor.detach().__dlpack__()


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
        if self.is_meta:
            raise no_values_error("__dlpack__()", self.device, BufferError)
        if self.requires_grad:
            raise BufferError("__dlpack__: the tensor requires gradient; use tensor.detach()")
        if self._bits and not copy:
            raise _bit_error("__dlpack__", bit_names(self._bits)[0])
        requests: dict[str, Any] = {
            "max_version": max_version,
            "dl_device": dl_device,
            "copy": copy,
        }
        is_bfloat16 = self._dtype is dtypes.bfloat16
        if self.is_cuda and dl_device == _CPU and copy is not False:
            return self.cpu().__dlpack__(max_version=max_version)
        if self.is_cuda:
            shared = self.clone() if copy else self
            shared.data_ptr()  # which lends its memory
            shared = shared.view(dtypes.uint16) if is_bfloat16 else shared
            array = gpu.driver().as_array(shared._array)
            capsule = array.__dlpack__(stream=stream, **requests | {"copy": None})
        elif stream not in (None, -1):
            raise BufferError(f"__dlpack__: the CPU has no stream {stream}; leave it out")
        else:
            array = read(self, "__dlpack__()", lends=True)
            capsule = (array.view(np.uint16) if is_bfloat16 else array).__dlpack__(**requests)
        if is_bfloat16:
            _type_of(capsule)[0] = _BFLOAT
        return capsule

    def __dlpack_device__(self: Any) -> tuple[int, int]:
        if self.is_meta:
            raise no_values_error("__dlpack_device__()", self.device, ValueError)
        return _GPU if self.is_cuda else _CPU
