"""Older and lower-level spellings of common ops, which libraries still call."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Unpack

from autobit.core import dtypes
from autobit.core.base import TensorBase, layout_of
from autobit.core.device import CPU, contiguous_format
from autobit.core.events import warn
from autobit.core.shapes import wrap_dim
from autobit.dispatch import read
from autobit.ops.creation.from_data import tensor as from_data
from autobit.ops.creation.options import Creation, Options, as_real
from autobit.ops.creation.ranges import arange
from autobit.ops.products import matmul
from autobit.ops.views import strided

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "addmv_",
    "as_strided_",
    "detach_",
    "legacy_contiguous_format",
    "norm_except_dim",
    "range",
    "typename",
]

addmv_, as_strided_ = matmul.Methods.addmv_, strided.Methods.as_strided_
legacy_contiguous_format = contiguous_format


def detach_(input: Tensor) -> Tensor:
    """Cut the tensor itself off from the tape."""
    layout_of("detach_", input)
    return input.detach_()


def range(start: float, end: float, step: float = 1, **options: Unpack[Options]) -> Tensor:
    """`arange` that includes `end`, in the default dtype. It is deprecated."""
    warn("range: it is deprecated, since it includes the end; use arange")
    start, end, step = (as_real("range", "a bound or step", x) for x in (start, end, step))
    if not step or not 0 <= (steps := (end - start) / step) < math.inf:
        raise RuntimeError(
            f"range: steps of {step} do not lead from {start} to {end}; pass finite bounds, and "
            "a step with the sign of their difference"
        )
    new = Creation("range", options)
    places = arange(int(steps + 1), dtype=dtypes.float64, device=new.device)
    return new.finish((places * step + start).to(new.dtype))


def typename(obj: Any, /) -> str:
    """`obj.type()` of a tensor; otherwise the full name of a class, a function or `obj`'s type."""
    if isinstance(obj, TensorBase):
        return obj.type()  # type: ignore[attr-defined]
    named = obj if hasattr(obj, "__name__") else type(obj)
    module, name = (
        getattr(named, "__module__", None),
        getattr(named, "__qualname__", named.__name__),
    )
    return name if module in (None, "", "builtins") else f"{module}.{name}"


def norm_except_dim(v: Tensor, pow: int = 2, dim: int = 0) -> Tensor:
    """The norm of each slice along `dim`, shaped to broadcast against `v`; with -1, that of all."""
    ndim = layout_of("norm_except_dim", v).ndim
    if dim == -1:
        return v.norm(pow)
    dim = wrap_dim("norm_except_dim", dim, ndim)
    norms = v.movedim(dim, 0).unsqueeze(-1).flatten(1).norm(pow, 1)
    return norms.reshape(len(norms), *[1] * (ndim - 1)).movedim(0, dim)


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    """`v`, scaled so that its `norm_except_dim` is `g`."""
    return v * (g / norm_except_dim(v, 2, dim))


def _softmax(input: Tensor, dim: int, half_to_float: bool) -> Tensor:
    """`softmax`, in float32 if `half_to_float`."""
    return input.softmax(dim, dtype=dtypes.float32 if half_to_float else None)


def _log_softmax(input: Tensor, dim: int, half_to_float: bool) -> Tensor:
    """`log_softmax`, in float32 if `half_to_float`."""
    return input.log_softmax(dim, dtype=dtypes.float32 if half_to_float else None)


def _softmax_backward_data(
    grad_output: Tensor, output: Tensor, dim: int, input_dtype: dtypes.dtype
) -> Tensor:
    """The gradient of the input of a `softmax` that gave `output`."""
    weighted = grad_output * output
    return (weighted - output * weighted.sum(dim, keepdim=True)).to(input_dtype)


def _shape_as_tensor(input: Tensor) -> Tensor:
    """The shape, as an int64 vector on the CPU."""
    return from_data(layout_of("_shape_as_tensor", input).shape, dtype=dtypes.int64, device=CPU)


def _dim_arange(like: Tensor, dim: int) -> Tensor:
    """The positions along a dimension."""
    return arange(like.size(dim), device=like.device)


def _is_all_true(input: Tensor) -> Tensor:
    """`all`, over every dimension."""
    return input.all()


def _is_any_true(input: Tensor) -> Tensor:
    """`any`, over every dimension."""
    return input.any()


def _mapped(op: str, function: Callable[..., Any], input: Tensor, *others: Tensor) -> Tensor:
    for x in input, *others:
        layout_of(op, x)
        if x.requires_grad:
            raise RuntimeError(f"{op}: a tensor requires grad; pass tensor.detach()")
        if x._dtype is not input._dtype:
            raise TypeError(f"{op}: got {input._dtype} and {x._dtype}; convert one with .to(dtype)")
    columns = [read(x.expand(input.shape), f"{op}()").ravel().tolist() for x in (input, *others)]
    values = from_data(list(map(function, *columns)), dtype=input._dtype, device=CPU)
    return input.copy_(values.view(input.shape))


def map_(input: Tensor, other: Tensor, callable: Callable[[Any, Any], Any]) -> Tensor:
    """Replace each element with a Python function of it and its partner in `other`. It is slow."""
    return _mapped("map_", callable, input, other)


def map2_(input: Tensor, x: Tensor, y: Tensor, callable: Callable[[Any, Any, Any], Any]) -> Tensor:
    """`map_` with two other tensors."""
    return _mapped("map2_", callable, input, x, y)


def resize(input: Tensor, *sizes: int) -> Tensor:
    """A deprecated name for `reshape`."""
    warn("resize: it is deprecated; use reshape")
    return input.reshape(*sizes)


def resize_as(input: Tensor, tensor: Tensor) -> Tensor:
    """A deprecated name for `reshape_as`."""
    warn("resize_as: it is deprecated; use reshape_as")
    return input.reshape_as(tensor)


class Methods:
    _is_all_true = _is_all_true
    _is_any_true = _is_any_true
    map2_ = map2_
    map_ = map_
    resize = resize
    resize_as = resize_as
