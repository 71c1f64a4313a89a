"""A tensor as PyTorch pickles it: a call that rebuilds it from a storage, with its bits."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

from autobit.bits import BIT_NAMED, bit_names, bits_carried_by
from autobit.core import dtypes
from autobit.core.base import alias, window_on, without_values
from autobit.core.device import META
from autobit.core.layout import Array, Layout, Shape
from autobit.core.shapes import MAX_DIMS
from autobit.dispatch import read
from autobit.nn.parameter import Buffer, Parameter
from autobit.serialization.errors import CheckpointError, expect
from autobit.serialization.storages import STORAGE_TYPES
from autobit.tensor import Tensor
from autobit.tensor.pickling import set_state
from autobit.tensor.subclasses import with_class

Call = tuple[Callable[..., Any], tuple[Any, ...]]

# Each tensor gets a copy, since PyTorch makes it that tensor's table of hooks.
_NO_HOOKS: OrderedDict[int, object] = OrderedDict()


class Block(NamedTuple):
    """The flat elements of a storage, which the pickle refers to and does not hold."""

    elements: Array  # or a `DeviceArray`


def _described(dtype: dtypes.dtype, size: Shape, stride: Shape, offset: int) -> tuple[Layout, str]:
    """The layout that a file asks for, and the words for it."""
    if max(len(expect(x, (tuple, list), "a tensor's shape")) for x in (size, stride)) > MAX_DIMS:
        raise CheckpointError(f"it describes a tensor of over {MAX_DIMS} dimensions")
    numbers = [expect(n, int, "a size, stride or offset") for n in (offset, *size, *stride)]
    what = f"a tensor of shape {list(size)}, strides {list(stride)} and offset {offset}"
    if len(size) != len(stride) or min(numbers) < 0:
        raise CheckpointError(f"it describes {what}, which is impossible")
    step = expect(dtype, dtypes.dtype, "a dtype").itemsize
    return Layout(dtype._numpy, tuple(size), tuple(n * step for n in stride)), what


def rebuild_on_meta(dtype: dtypes.dtype, size: Shape, stride: Shape, requires_grad: bool) -> Tensor:
    """A leaf on the meta device. The format keeps neither its bits nor what storage it shared."""
    layout, what = _described(dtype, size, stride, 0)
    if max(layout.span, layout.size, *size, *stride) >= 2**63:
        raise CheckpointError(f"it describes {what}, which is impossible")
    tensor = without_values(layout.replace(device=META))
    return tensor.requires_grad_(expect(requires_grad, bool, "requires_grad"))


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
    layout, what = _described(dtype, size, stride, offset)
    step, available = layout.itemsize, expect(storage, Tensor, "a storage")._storage.layout.span
    if layout.span and offset * step + layout.span > available:
        raise CheckpointError(f"{what} reaches outside its storage of {available // step} elements")
    bits = 0
    for name, is_set in dict.items(expect(metadata or {}, dict, "the bits of a tensor")):
        if expect(name, str, "the name of a bit") not in BIT_NAMED or (
            name == "neg" and dtype is dtypes.bool
        ):
            raise CheckpointError(f"a {dtype} tensor has the mark {name!r}, which it cannot carry")
        bits |= BIT_NAMED[name] if is_set else 0
    bits &= bits_carried_by(layout.dtype)
    tensor = window_on(storage._storage, layout.replace(bits=bits), offset * step)
    return tensor.requires_grad_(expect(requires_grad, bool, "requires_grad"))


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
    dtype = expect(storage, Tensor, "a storage")._dtype
    return rebuild_as(storage, offset, size, stride, requires_grad, hooks, dtype, metadata)


def rebuild_parameter(data: Tensor, requires_grad: bool, hooks: object) -> Parameter:
    """A parameter on the memory of `data`."""
    expect(data, Tensor, "the data of a parameter")
    return Parameter(data, expect(requires_grad, bool, "requires_grad"))


def with_attributes(tensor: Tensor, state: Any) -> Any:
    """The tensor, with the attributes that a user had set on it."""
    if "__setstate__" in vars(expect(tensor, Tensor, "a tensor")):
        raise CheckpointError("it sets a tensor's __setstate__, which is not allowed")
    if state is not None:
        is_custom = hasattr(tensor, "__setstate__")
        set_state(tensor, state if is_custom else expect(state, dict, "a tensor's attributes"))
    return tensor


def rebuild_parameter_with_state(
    data: Tensor, requires_grad: bool, hooks: object, state: Any
) -> Parameter:
    """A parameter with the attributes that a user had set on it."""
    return with_attributes(rebuild_parameter(data, requires_grad, hooks), state)


def rebuild_subclass(build: Callable[..., Tensor], cls: type, args: Any, state: Any) -> Tensor:
    """A tensor that has attributes, or a class of the user's."""
    if not any(build is known for known in (rebuild, rebuild_as, rebuild_on_meta)):
        raise CheckpointError("it asks to build a tensor by a call that is not allowed")
    tensor = build(*expect(args, tuple, "the fields of a tensor"))
    return with_attributes(with_class(tensor, expect(cls, type, "a tensor's class")), state)


def take_apart_in_a_cycle(tensor: Tensor) -> tuple[Any, ...]:
    """`take_apart` in two calls, so that the tensor exists before the attributes that hold it."""
    return *take_apart(tensor, None), tensor.__getstate__(), None, None, with_attributes


def take_apart(tensor: Tensor, state: Any) -> Call:
    """The call that rebuilds a tensor, with its class and these attributes."""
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
    return rebuild_subclass, (build, cls, args, state)


def _plain_call(tensor: Tensor, requires_grad: bool) -> Call:
    if tensor.is_meta:
        return rebuild_on_meta, (
            tensor._dtype,
            tensor._layout.shape,
            tensor.stride(),
            requires_grad,
        )
    read(tensor, "save()")
    layout, storage, step = tensor._layout, tensor._storage, tensor._dtype.itemsize
    offset = storage.offset_of(tensor._array) if layout.size else 0
    whole = storage.layout
    if any(n % step for n in (offset, *layout.strides)) or whole.span % whole.itemsize:
        # The format counts in whole elements.
        return _plain_call(tensor.detach().clone(), requires_grad)
    block = Block(Layout.dense(whole.dtype, (whole.span // whole.itemsize,)).over(storage.memory()))
    strides = tuple(n // step for n in layout.strides)
    args = block, offset // step, layout.shape, strides, requires_grad, _NO_HOOKS.copy()
    marks = dict.fromkeys(sorted(bit_names(tensor._bits)), True)
    metadata = (marks,) if marks else ()
    if layout.dtype == whole.dtype and tensor._dtype in STORAGE_TYPES:
        return rebuild, (*args, *metadata)
    return rebuild_as, (*args, tensor._dtype, *metadata)
