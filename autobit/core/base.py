"""The fields of a tensor, and how the layers below the `Tensor` class make one."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, TypeAlias

from autobit.core.dtypes import FROM_NUMPY, dtype
from autobit.core.layout import Array
from autobit.core.modes import current, inferring
from autobit.core.storage import Storage

if TYPE_CHECKING:
    from autobit.tape.nodes import Node
    from autobit.tensor import Tensor

Number: TypeAlias = bool | int | float | complex

_new = object.__new__
_result_class: Any = None

_FORMS: dict[tuple[Any, ...], int] = {}
_MOST_FORMS = 1 << 14
_next_form = itertools.count(1).__next__


class TensorBase:
    """A strided array that reads through two bits, and its place on the tape."""

    __slots__ = (
        "__dict__",
        "__weakref__",
        "_array",
        "_base",
        "_base_node",
        "_bits",
        "_dtype",
        "_dual",
        "_form",
        "_grad",
        "_node",
        "_storage",
    )

    _array: Array  # the stored values, before the bits
    _bits: int
    _dtype: dtype
    _form: int  # see `form_of`; 0 until it is asked for
    _storage: Storage
    _node: Node | None  # None when no gradient is required; a view's may be stale
    _base: Tensor | None  # for a view, the tensor at the root of its chain of views
    _base_node: object  # for a view, the base's node when `_node` was made
    _grad: Tensor | None
    _dual: Any  # its tangents in forward mode, if it has any

    def __init_subclass__(cls, *, result_class: bool = False, **kwargs: Any) -> None:
        global _result_class
        super().__init_subclass__(**kwargs)
        if result_class:
            _result_class = cls


def wrap(array: Array, bits: int = 0, storage: Storage | None = None, form: int = 0) -> Tensor:
    """A tensor on `array`, with no history. It gets a storage of its own unless one is given."""
    if storage is None:
        storage = Storage()
        storage.root = array
        storage.version = 0
        storage.inference = current.inference if inferring else False
    tensor: Tensor = _new(_result_class)
    tensor._array = array
    tensor._bits = bits
    tensor._dtype = FROM_NUMPY[array.dtype]
    tensor._form = form
    tensor._storage = storage
    tensor._node = tensor._base = tensor._grad = tensor._dual = None
    return tensor


def number_of(layout: tuple[Any, ...]) -> int:
    """A number that stands for this `Layout` and no other, and is much quicker to hash."""
    number = _FORMS.get(layout)
    if number is None:
        if len(_FORMS) >= _MOST_FORMS:
            _FORMS.clear()
        number = _FORMS[layout] = _next_form()
    return number


def form_of(tensor: TensorBase) -> int:
    """The number of the tensor's layout. Hot code writes `x._form or form_of(x)`."""
    array = tensor._array
    form = tensor._form = number_of((array.dtype, array.shape, array.strides, tensor._bits))
    return form


def alias(tensor: TensorBase) -> Tensor:
    """The same memory, bits, version counter and tangents, with no history."""
    twin = wrap(tensor._array, tensor._bits, tensor._storage, tensor._form)
    twin._dual = tensor._dual
    return twin


def rebind(tensor: TensorBase, source: TensorBase) -> None:
    """Make `tensor` read what `source` reads. Its history is the caller's concern."""
    tensor._array = source._array
    tensor._bits = source._bits
    tensor._dtype = source._dtype
    tensor._form = source._form
    tensor._storage = source._storage
    tensor._dual = source._dual


def array_of(op: str, tensor: object) -> Array:
    """The stored array of an argument that must be a tensor, for its shape and strides."""
    if isinstance(tensor, TensorBase):
        return tensor._array
    raise TypeError(
        f"{op}: expected a tensor, got {type(tensor).__name__}; convert it with autobit.as_tensor"
    )
