"""The fields of a tensor, and how the layers below the `Tensor` class make one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

from autobit.core.deferring import Settings, before_change, before_use, streams
from autobit.core.device import CPU, META, device
from autobit.core.dtypes import FROM_NUMPY, dtype
from autobit.core.gpu import on_host
from autobit.core.layout import Array, Layout, elsewhere, recent_layout
from autobit.core.modes import current, inferring
from autobit.core.storage import Placeholder, Storage, no_values_error

if TYPE_CHECKING:
    from autobit.tape.nodes import Node
    from autobit.tensor import Tensor

Number: TypeAlias = bool | int | float | complex

_new = object.__new__
_result_class: Any = None


class TensorBase:
    """A layout on a storage, and its place on the tape."""

    __slots__ = (
        "__dict__",
        "__weakref__",
        "_array",
        "_base",
        "_base_node",
        "_bits",
        "_dtype",
        "_dual",
        "_grad",
        "_layout",
        "_node",
        "_place",
        "_storage",
        "_trace",
    )

    _layout: Layout
    _storage: Storage
    # The layout placed on the storage, before the bits: for kernels and the hand-over to NumPy
    # alone. It is a `DeviceArray` on the GPU, and a `Placeholder` on `meta`.
    _array: Array
    _bits: int  # these two repeat the layout, since every op asks for them
    _dtype: dtype
    _node: Node | None  # None when no gradient is required; a view's may be stale
    _base: Tensor | None  # for a view, the tensor at the root of its chain of views
    _base_node: object  # for a view, the base's node when `_node` was made
    _grad: Tensor | None
    _dual: Any  # its tangents in forward mode, if it has any
    _trace: Any  # who knows it, and owes it any fields that it lacks; see Note [The stream]
    _place: int  # what it is known as there

    def __init_subclass__(cls, *, result_class: bool = False, **kwargs: Any) -> None:
        global _result_class
        super().__init_subclass__(**kwargs)
        if result_class:
            _result_class = cls


def wrap(
    array: Array, bits: int = 0, storage: Storage | None = None, layout: Layout | None = None
) -> Tensor:
    """A tensor on `array`, with no history. It gets a storage of its own unless one is given.

    A caller that knows the layout, bits included, saves the look-up.
    """
    if layout is None:
        try:
            key = array.dtype, array.shape, array.strides, bits
            layout = recent_layout(key) or Layout(*key)
        except AttributeError:
            layout = Layout.of(array, bits)
    if storage is None:
        storage = Storage()
        storage.root = array
        storage.version = 0
        storage.inference = current.inference if inferring else False
    tensor: Tensor = _new(_result_class)
    tensor._array = array
    tensor._bits = bits
    tensor._dtype = FROM_NUMPY[layout.dtype]
    tensor._layout = layout
    tensor._storage = storage
    tensor._node = tensor._base = tensor._base_node = None
    tensor._grad = tensor._dual = tensor._trace = None
    return tensor


def without_fields(layout: Layout) -> Tensor:
    """A tensor that has yet to be given its memory and its place on the tape."""
    tensor: Tensor = _new(_result_class)
    tensor._layout, tensor._dtype, tensor._bits = layout, FROM_NUMPY[layout.dtype], layout.bits
    tensor._grad = tensor._dual = tensor._trace = None
    return tensor


def without_values(layout: Layout) -> Tensor:
    """A tensor on a new storage, of a device whose memory NumPy cannot reach."""
    root: Any = Placeholder(layout, 0)
    return wrap(root, layout.bits, None, layout)


def window_on(storage: Storage, layout: Layout, offset: int) -> Tensor:
    """A tensor with no history, `offset` bytes into a storage on any device."""
    if storage.device is CPU or type(storage.root) is not Placeholder:  # type: ignore[comparison-overlap]
        return wrap(layout.over(storage.memory(), offset), layout.bits, storage)
    layout = layout.replace(device=storage.device)
    placeholder: Any = Placeholder(layout, offset)
    return wrap(placeholder, layout.bits, storage, layout)


def device_of(operands: Iterable[object]) -> device:
    """Where an op on these runs. Numbers and 0-dim tensors on the CPU follow the others."""
    for x in operands:
        if isinstance(x, TensorBase) and x._layout.device is not CPU:
            return x._layout.device
    return CPU


def layouts_of(operands: Iterable[object]) -> list[Any]:
    """An op's operands as its shape rule takes them, with its layout for each tensor."""
    return [x._layout if isinstance(x, TensorBase) else x for x in operands]


def offset_of(tensor: TensorBase) -> int:
    """Where the first element lies in the storage, in bytes."""
    return tensor._storage.offset_of(tensor._array)


def is_writable(tensor: TensorBase) -> bool:
    array: Any = tensor._array
    return type(array) is Placeholder or array.flags.writeable


def stored_values(tensor: TensorBase, reason: str) -> Array:
    """The array, before the bits, for a tool that looks at values. Programs use `dispatch.read`.

    From the GPU it is a copy.
    """
    if tensor._layout.device is META:
        raise no_values_error(reason, tensor._layout.device)
    if streams:
        before_use((tensor,))
    return on_host(tensor._array) if elsewhere else tensor._array


def alias(tensor: TensorBase) -> Tensor:
    """The same memory, bits, version counter and tangents, with no history."""
    twin = wrap(tensor._array, tensor._bits, tensor._storage, tensor._layout)
    twin._dual = tensor._dual
    return twin


def check_on_device(op: str, name: str, tensor: TensorBase, wanted: device) -> None:
    if tensor._layout.device is not wanted:
        raise RuntimeError(
            f"{op}: {name} is on {tensor._layout.device}, but should be on {wanted}; "
            "keep all tensors on the same device"
        )


def rebind(tensor: TensorBase, source: TensorBase) -> None:
    """Make `tensor` read what `source` reads. Its history is the caller's concern."""
    before_change(tensor)
    Settings.rebindings += 1
    tensor._array = source._array
    tensor._bits = source._bits
    tensor._dtype = source._dtype
    tensor._layout = source._layout
    tensor._storage = source._storage
    tensor._dual = source._dual


def layout_of(op: str, tensor: object) -> Layout:
    """The layout of an argument that must be a tensor."""
    if isinstance(tensor, TensorBase):
        return tensor._layout
    raise TypeError(
        f"{op}: expected a tensor, got {type(tensor).__name__}; convert it with autobit.as_tensor"
    )
