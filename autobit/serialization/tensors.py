"""A tensor as PyTorch pickles it: a call that rebuilds it from a storage, with its bits."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

from autobit.core import dtypes
from autobit.core.base import alias, wrap
from autobit.core.bits import CONJ, NEG
from autobit.core.layout import Array, Layout
from autobit.dispatch import read
from autobit.nn.parameter import Buffer, Parameter
from autobit.ops.classes import with_class
from autobit.ops.pickling import set_state
from autobit.serialization.errors import CheckpointError
from autobit.tensor import Tensor

Call = tuple[Callable[..., Any], tuple[Any, ...]]

_BITS = {"conj": CONJ, "neg": NEG}
# Each tensor gets a copy, since PyTorch makes it that tensor's table of hooks.
_NO_HOOKS: OrderedDict[int, object] = OrderedDict()


class Block(NamedTuple):
    """The flat elements of a storage, which the pickle refers to and does not hold."""

    elements: Array


def rebuild_as(
    storage: Tensor,
    offset: int,
    size: tuple[int, ...],
    stride: tuple[int, ...],
    requires_grad: bool,
    hooks: object,
    dtype: dtypes.dtype,
    metadata: dict[str, bool] | None = None,
) -> Tensor:
    """A leaf that reads a storage as `dtype`, once it is known to stay inside."""
    what = f"a tensor of shape {list(size)}, strides {list(stride)} and offset {offset}"
    if len(size) != len(stride) or any(
        type(n) is not int or n < 0 for n in (offset, *size, *stride)
    ):
        raise CheckpointError(f"it describes {what}, which is impossible")
    memory, step = storage._storage.memory(), dtype.itemsize
    layout = Layout(dtype._numpy, tuple(size), tuple(n * step for n in stride))
    if layout.span and offset * step + layout.span > memory.nbytes:
        raise CheckpointError(
            f"{what} reaches outside its storage of {memory.nbytes // step} elements"
        )
    bits = 0
    for name, is_set in (metadata or {}).items():
        if name not in _BITS or (name == "neg" and dtype is dtypes.bool):
            raise CheckpointError(f"a {dtype} tensor has the mark {name!r}, which it cannot carry")
        bits |= _BITS[name] if is_set else 0
    bits &= NEG | CONJ if dtype.is_complex else NEG
    tensor = wrap(layout.over(memory, offset * step), bits, storage._storage)
    return tensor.requires_grad_(requires_grad)


def rebuild(
    storage: Tensor,
    offset: int,
    size: tuple[int, ...],
    stride: tuple[int, ...],
    requires_grad: bool = False,
    hooks: object = None,
    metadata: dict[str, bool] | None = None,
) -> Tensor:
    """A leaf with the dtype of its storage."""
    return rebuild_as(storage, offset, size, stride, requires_grad, hooks, storage._dtype, metadata)


def rebuild_parameter(data: Tensor, requires_grad: bool, hooks: object) -> Parameter:
    """A parameter on the memory of `data`."""
    return Parameter(data, requires_grad)


def rebuild_parameter_with_state(
    data: Tensor, requires_grad: bool, hooks: object, state: Any
) -> Parameter:
    """A parameter with the attributes that a user had set on it."""
    parameter = Parameter(data, requires_grad)
    set_state(parameter, state)
    return parameter


def rebuild_subclass(build: Callable[..., Tensor], cls: type, args: Any, state: Any) -> Tensor:
    """A tensor that has attributes, or a class of the user's."""
    if build is not rebuild and build is not rebuild_as:
        raise CheckpointError(f"it asks to build a tensor by calling {build!r}")
    tensor = with_class(build(*args), cls)
    set_state(tensor, state)
    return tensor


def take_apart(tensor: Tensor) -> Call:
    """The call that rebuilds a tensor, with its class and attributes."""
    state = tensor.__getstate__()
    if type(tensor) is Parameter:
        fields = alias(tensor), tensor.requires_grad, _NO_HOOKS.copy()
        if state:
            return rebuild_parameter_with_state, (*fields, state)
        return rebuild_parameter, fields
    # PyTorch's buffers are plain tensors.
    cls = Tensor if type(tensor) is Buffer else type(tensor)
    build, args = _plain_call(tensor, tensor.requires_grad)
    if cls is Tensor and not state:
        return build, args
    return rebuild_subclass, (build, cls, args, state or {})


def _plain_call(tensor: Tensor, requires_grad: bool) -> Call:
    read(tensor, "save()")
    array, storage, step = tensor._array, tensor._storage, tensor._dtype.itemsize
    offset = storage.offset_of(array) if array.size else 0
    memory = storage.memory()
    if any(n % step for n in (offset, *array.strides)) or memory.nbytes % storage.root.itemsize:
        # The format counts in whole elements.
        return _plain_call(tensor.detach().clone(), requires_grad)
    block = Block(memory.view(storage.root.dtype))
    strides = tuple(n // step for n in array.strides)
    args = block, offset // step, array.shape, strides, requires_grad, _NO_HOOKS.copy()
    marks = {name: True for name, bit in _BITS.items() if tensor._bits & bit}
    metadata = (marks,) if marks else ()
    if array.dtype == storage.root.dtype:
        return rebuild, (*args, *metadata)
    return rebuild_as, (*args, tensor._dtype, *metadata)
