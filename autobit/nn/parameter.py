"""Tensors that register themselves when they are assigned to a module."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn, Self

from autobit.core import dtypes
from autobit.core.base import layout_of, rebind
from autobit.core.device import DeviceLike
from autobit.core.grad_mode import inference_mode
from autobit.core.overriding import disabled, overrides
from autobit.ops.creation.filled import empty
from autobit.tensor import Tensor
from autobit.tensor.subclasses import with_class

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter"]


class _ParameterMeta(type):
    """A tensor whose class takes over ops keeps that class, and is marked as one of ours."""

    def __instancecheck__(cls, instance: object) -> bool:
        if super().__instancecheck__(instance):
            return True
        mark = _MARKS.get(cls)
        return bool(mark and isinstance(instance, Tensor) and vars(instance).get(mark))


def _leaf(cls: type[Tensor], data: Tensor | None, requires_grad: bool) -> Any:
    data = empty(0) if data is None else data
    layout_of(cls.__name__, data)
    leaf = data.detach()
    if cls in _MARKS and overrides(type(leaf)):
        vars(leaf)[_MARKS[cls]] = True
        return leaf.requires_grad_(requires_grad)
    return with_class(leaf, cls).requires_grad_(requires_grad)


class Parameter(Tensor, metaclass=_ParameterMeta):
    """A tensor to be trained: a leaf on the memory of `data`. Ops on it return plain tensors."""

    __torch_function__: Any = disabled

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        return _leaf(cls, data, requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Unlike a plain tensor's copy, it starts without a gradient."""
        memo[id(self)] = twin = _leaf(type(self), self.detach().clone(), self.requires_grad)
        vars(twin).update(copy.deepcopy(self.__getstate__() or {}, memo))
        return twin

    def __repr__(self, *args: Any, **options: Any) -> str:  # type: ignore[override]
        return f"Parameter containing:\n{super().__repr__(*args, **options)}"


class Buffer(Tensor, metaclass=_ParameterMeta):
    """A module's state that is not trained. It is in `state_dict` if it is `persistent`."""

    __torch_function__: Any = disabled
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        buffer = _leaf(cls, data, isinstance(data, Tensor) and data.requires_grad)
        buffer.persistent = persistent
        return buffer


_MARKS: dict[type, str] = {Parameter: "_is_param", Buffer: "_is_buffer"}

# What needs no shape and no values. The last two read and write properties.
_WITHOUT_VALUES = frozenset(
    """bfloat16 char cpu cuda double float get_device half int is_complex is_floating_point long
    requires_grad_ short size to __hash__ __get__ __set__""".split()  # noqa: SIM905
)


class UninitializedTensorMixin:
    """A tensor that has no shape and no values until `materialize` is called."""

    cls_to_become: ClassVar[type[Tensor]]

    def materialize(
        self: Any,
        shape: int | Sequence[int],
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        """Become a `cls_to_become` of this shape, whose values are not specified."""
        # A first call may be for validation, and the tensor must be trainable afterwards.
        with inference_mode(False):
            where = self._layout.device if device is None else device
            memory = empty(shape, dtype=dtype or self._dtype, device=where)
        if self.requires_grad and not dtypes.is_inexact(memory._dtype):
            raise RuntimeError(
                f"materialize: {dtype} cannot require gradients; pass a floating-point dtype"
            )
        convert_lazy(self, lambda _: memory).__class__ = self.cls_to_become

    @property
    def shape(self) -> NoReturn:
        """Raises: it is not known yet."""
        raise RuntimeError(_too_early("shape", type(self)))

    def __repr__(self, *args: Any, **options: Any) -> str:
        return f"<{type(self).__name__}>"

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        cls, arguments, attributes = self.__reduce_ex__(None)
        memo[id(self)] = twin = cls(*arguments)
        vars(twin).update(copy.deepcopy(attributes or {}, memo))
        return twin

    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        arguments = self.requires_grad, self._layout.device, self._dtype
        return type(self), arguments, dict(vars(self)) or None

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := getattr(func, "__name__", repr(func))) not in _WITHOUT_VALUES:
            raise ValueError(_too_early(name, cls))
        return super().__torch_function__(func, types, args, kwargs or {})  # type: ignore[misc]


def _too_early(op: str, cls: type) -> str:
    return (
        f"{op}: got an {cls.__name__}, which is uninitialized until its lazy module has run; "
        "call the model on one batch first, or load a state_dict"
    )


def is_lazy(param: object) -> bool:
    """Whether this is a parameter or a buffer that has no shape yet."""
    return isinstance(param, UninitializedTensorMixin)


def convert_lazy(tensor: Tensor, fn: Callable[[Tensor], Tensor]) -> Tensor:
    """Put a lazy tensor on the memory that `fn` makes from an empty one of its dtype and device."""
    memory = fn(empty(0, dtype=tensor._dtype, device=tensor._layout.device))
    requires_grad = tensor.requires_grad
    tensor.requires_grad_(False)
    rebind(tensor, memory)
    tensor.requires_grad_(requires_grad)
    return tensor


class UninitializedParameter(UninitializedTensorMixin, Parameter):  # type: ignore[misc]
    """A parameter whose shape a lazy module finds at its first call."""

    cls_to_become = Parameter

    def __new__(
        cls,
        requires_grad: bool = True,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> Self:
        return with_class(empty(0, dtype=dtype, device=device).requires_grad_(requires_grad), cls)


class UninitializedBuffer(UninitializedTensorMixin, Buffer):  # type: ignore[misc]
    """A buffer whose shape a lazy module finds at its first call."""

    cls_to_become = Tensor

    def __new__(
        cls,
        requires_grad: bool = False,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
        persistent: bool = True,
    ) -> Self:
        buffer = empty(0, dtype=dtype, device=device).requires_grad_(requires_grad)
        vars(buffer)["persistent"] = persistent
        return with_class(buffer, cls)
