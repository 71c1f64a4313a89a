"""The keywords that every factory takes, and the one place that acts on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from autobit.core import dtypes
from autobit.core.base import Number, TensorBase, layout_of
from autobit.core.device import CPU, DeviceLike, as_device, device as Device, layout, strided
from autobit.core.gpu import why_unavailable
from autobit.core.layout import Shape
from autobit.core.modes import current
from autobit.core.promotion import NUMBER_TYPES
from autobit.core.shapes import as_shape
from autobit.dispatch import read
from autobit.ops.copies.writes import deliver

if TYPE_CHECKING:
    from autobit.tensor import Tensor


class Options(TypedDict, total=False):
    """The keywords of a factory."""

    dtype: dtypes.dtype | None
    layout: layout | None
    device: DeviceLike
    requires_grad: bool
    pin_memory: bool
    out: Tensor | None


class Creation:
    """A call of a factory, with its `Options` checked before any memory is taken.

    The dtype is the one asked for, or that of `out`, or `default`, or the global default. The
    device is chosen in the same way.
    """

    __slots__ = ("device", "dtype", "op", "out", "requires_grad")

    def __init__(
        self,
        op: str,
        options: Options,
        default: dtypes.dtype | None = None,
        device: Device | None = None,
    ) -> None:
        self.op = op
        self.device: Device = device or current.devices[-1] or CPU
        self.dtype = default or dtypes.get_default_dtype()
        self.out: Tensor | None = None
        self.requires_grad = False
        if options:
            self._take(**options)

    def _take(
        self,
        dtype: dtypes.dtype | None = None,
        layout: layout | None = None,
        device: DeviceLike = None,
        requires_grad: bool | None = False,
        pin_memory: bool = False,
        out: Tensor | None = None,
        **unknown: Any,
    ) -> None:
        op = self.op
        if unknown:
            raise TypeError(
                f"{op}: got an unexpected keyword argument {next(iter(unknown))!r}; "
                f"the options are {', '.join(Options.__annotations__)}"
            )
        if device is not None:
            self.device = as_device(op, device)
        if layout is not None and layout is not strided:
            raise TypeError(f"{op}: layout is {layout!r}; pass autobit.strided")
        # With a GPU it changes no value, since copies to it are made from ordinary memory.
        if pin_memory and (reason := why_unavailable()):
            raise RuntimeError(
                f"{op}: pinned memory needs an accelerator, and {reason}; leave pin_memory out"
            )
        if dtype is not None:
            self.dtype = dtypes.as_dtype(op, dtype)
        if out is not None:
            layout_of(op, out)
            if dtype is not None and self.dtype is not out._dtype:
                raise RuntimeError(
                    f"{op}: dtype {self.dtype} does not match that of out, {out._dtype}; "
                    "leave dtype out"
                )
            if device is not None and self.device is not out._layout.device:
                raise RuntimeError(
                    f"{op}: device {self.device} does not match that of out, {out.device}; "
                    "leave device out"
                )
            self.dtype, self.device = out._dtype, out._layout.device
        if requires_grad is not None and not isinstance(requires_grad, bool):
            raise TypeError(f"{op}: requires_grad is {requires_grad!r}; pass True or False")
        if requires_grad and not dtypes.is_inexact(self.dtype):
            raise RuntimeError(
                f"{op}: only tensors of floating point and complex dtype can require gradients, "
                f"got {self.dtype}; pass a dtype such as autobit.float32"
            )
        self.out, self.requires_grad = out, bool(requires_grad)

    def finish(self, result: Tensor) -> Tensor:
        """What the factory returns, given the new tensor."""
        if self.out is not None:
            result = deliver(self.op, result, self.out)
        return result.requires_grad_() if self.requires_grad else result


def as_number(op: str, name: str, given: Any) -> Number:
    """An argument that is a number or a 0-dim tensor, as a Python number."""
    if isinstance(given, NUMBER_TYPES):
        return given.item() if isinstance(given, np.generic) else given
    if isinstance(given, TensorBase) and not given._layout.ndim:
        return read(given, f"{op}()").item()  # type: ignore[arg-type]
    raise TypeError(f"{op}: {name} is a {type(given).__name__}; pass a number or a 0-dim tensor")


def as_constant(op: str, name: str, given: Any) -> Any:
    """A setting with the number in place of a 0-dim tensor, which must need no gradient."""
    if not isinstance(given, TensorBase):
        return given
    if current.recording and given.requires_grad:  # type: ignore[attr-defined]
        raise TypeError(f"{op}: {name} requires grad, but would get none; pass {name}.detach()")
    return as_number(op, name, given)


def as_real(op: str, name: str, given: Any) -> float:
    """`as_number`, where a complex number has no meaning. An integer stays one."""
    number = as_number(op, name, given)
    if isinstance(number, complex):
        raise RuntimeError(f"{op}: {name} is {number}; pass a real number")
    return number


def shape_given(op: str, sizes: tuple[Any, ...], size: Sequence[int] | None) -> Shape:
    """The shape of a factory that takes it as `*sizes` or as `size=`."""
    if bool(sizes) == (size is not None):
        raise TypeError(f"{op}: pass the size once, as in {op}(2, 3), or {op}(()) for 0 dimensions")
    return as_shape(op, sizes or (size,))
