"""A tensor's values as Python numbers and lists, and as NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.device import CPU, CUDA
from autobit.core.events import announce_question
from autobit.core.layout import Array, check_room
from autobit.core.loading import load_module
from autobit.core.modes import current
from autobit.core.quiet import quiet
from autobit.core.storage import no_values_error
from autobit.dispatch import read
from autobit.ops.creation.from_data import on_host

if TYPE_CHECKING:
    from autobit.tensor import Tensor
    from autobit.tensor.storages import TypedStorage, UntypedStorage

__all__ = ["is_nonzero"]


def _only_value(op: str, input: Tensor, error: type[Exception]) -> Any:
    if input._layout.size != 1:
        raise error(
            f"{op}: a tensor with {input._layout.size} elements cannot be converted to a Python "
            "scalar; pick one, reduce it, or use tolist()"
        )
    return read(input, f"{op}()").item()


def item(input: Tensor) -> Any:
    """The value of a tensor of one element, as a Python number."""
    return _only_value("item", input, RuntimeError)


def is_nonzero(input: Tensor) -> bool:
    """Whether the one element is not zero."""
    layout_of("is_nonzero", input)
    return bool(_only_value("is_nonzero", input, RuntimeError))


def tolist(input: Tensor) -> Any:
    """The values as nested lists of Python numbers; a bare number for a 0-dim tensor."""
    check_room("tolist", input._layout.shape, 8, input._layout.device)
    return read(input, "tolist()").tolist()


def apply_(input: Tensor, callable: Callable[[Any], Any]) -> Tensor:
    """Replace each element with what a Python function makes of it. This is slow."""
    if input.requires_grad:
        raise RuntimeError("apply_: the tensor requires grad; call it on tensor.detach()")
    values = [callable(value) for value in read(input, "apply_()").ravel().tolist()]
    return input.copy_(on_host(values, input._dtype).view(input.shape))


def numpy(input: Tensor, *, force: bool = False) -> Array:
    """An array on the tensor's own memory. A bit view gives a read-only copy of what it shows.

    A tensor that requires gradients is refused, unless `force` is set or grad mode is off.
    """
    if input._layout.device is CUDA:
        if not force:
            raise TypeError("numpy: can't convert a cuda:0 tensor to NumPy; use tensor.cpu() first")
        input = input.detach().cpu()
    if input._layout.device is not CPU:
        raise no_values_error("numpy()", input.device, TypeError)
    if not force and current.recording and input.requires_grad:
        raise RuntimeError(
            "numpy: can't call numpy() on a tensor that requires grad; use tensor.detach().numpy()"
        )
    if not force and any(level.tangent_of(input) is not None for level in current.duals):
        raise RuntimeError(
            "numpy: the tensor has a tangent, which NumPy would lose; use tensor.detach().numpy()"
        )
    array = read(input, "numpy()", lends=True)
    if input._bits:
        # A write would be lost, where the caller expects it to reach the tensor.
        array.flags.writeable = False
    return array.view()


def to_numpy(input: Tensor) -> Array:
    """`numpy()`, under the name by which Matplotlib tells a matrix from a list of its rows."""
    return numpy(input)


def _real_value(op: str, input: Tensor) -> Any:
    value = _only_value(op, input, ValueError)
    if value.imag:
        raise RuntimeError(f"{op}: {value} has an imaginary part; take .real or .abs() first")
    return value.real


def untyped_storage(input: Tensor) -> UntypedStorage:
    """The memory that the tensor shares with its views."""
    announce_question("untyped_storage")
    _check_not_mapped("untyped_storage", input)
    return load_module("autobit.tensor.storages").UntypedStorage._of(input)


def storage(input: Tensor) -> TypedStorage:
    """That memory, as elements of the tensor's dtype."""
    typed = load_module("autobit.tensor.storages").TypedStorage
    return typed(wrap_storage=untyped_storage(input), dtype=input._dtype)


def _check_not_mapped(op: str, input: Tensor) -> None:
    if input._storage.levels:
        raise NotImplementedError(
            f"{op}: a sample of vmap has no memory of its own; call it outside"
        )


def share_memory_(input: Tensor) -> Tensor:
    """Move the tensor and its views to memory that `multiprocessing` shares instead of copying.

    An array that `numpy()` gave, or that `from_numpy` took, stays behind.
    """
    announce_question("share_memory_")
    _check_not_mapped("share_memory_", input)
    if input.is_cpu and not input.is_shared():
        sharing = load_module("autobit.tensor.shared_memory")
        sharing.move(input, sharing.new_root(input._storage.layout))
    return input


class Methods:
    apply_ = apply_
    is_nonzero = is_nonzero
    item = item
    numpy = numpy
    share_memory_ = share_memory_
    storage = _typed_storage = storage
    to_numpy = to_numpy
    tolist = tolist
    untyped_storage = untyped_storage

    # Makes NumPy leave `array + tensor` to the tensor's reflected operator.
    __array_priority__ = 1000

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False and self._bits:
            raise ValueError(
                "__array__: a neg or conj view cannot become an array without a copy; "
                "leave copy=False out"
            )
        return quiet().run(np.array, numpy(self), dtype, copy=copy)

    def __array_wrap__(self, array: Array, context: Any = None, scalar: bool = False, /) -> Tensor:
        return on_host(array)

    def __bool__(self: Any) -> bool:
        if self._layout.size != 1:
            count = "more than one value" if self._layout.size else "no values"
            raise RuntimeError(
                f"bool: the Boolean value of a tensor with {count} is ambiguous; "
                "use .any() or .all()"
            )
        return bool(read(self, "bool()").item())

    def __int__(self: Any) -> int:
        return int(_real_value("int", self))

    def __float__(self: Any) -> float:
        return float(_real_value("float", self))

    def __complex__(self: Any) -> complex:
        return complex(_only_value("complex", self, ValueError))

    def __index__(self: Any) -> int:
        if dtypes.is_inexact(self._dtype) or self._layout.size != 1:
            raise TypeError(
                "only integer tensors of a single element can be converted to an index, got "
                f"{self._dtype} of shape {list(self._layout.shape)}"
            )
        return int(read(self, "index()").item())

    def __format__(self: Any, spec: str) -> str:
        if not self._layout.ndim and (spec or not self.is_meta):
            return format(read(self, "format()").item(), spec)
        if spec:
            raise TypeError(
                f"format: {spec!r} needs a 0-dim tensor, got shape {list(self._layout.shape)}; "
                "use item() or tolist()"
            )
        return str(self)
