"""Ops that pick each element from one of their operands."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

import numpy as np

from autobit.core import dtypes
from autobit.core.base import Number, TensorBase, layout_of
from autobit.core.deferring import deferrable
from autobit.core.events import warn
from autobit.core.promotion import common_dtype
from autobit.core.shapes import broadcast
from autobit.ops.copies.writes import Out, check_fits, compute, deliver, in_place, number_as
from autobit.ops.pointwise.kind import ANY, ORDERED, Pointwise, Typing, binary
from autobit.ops.pointwise.shared_rules import flat
from autobit.ops.views.bit_views import COMPLEX

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "clamp",
    "clamp_",
    "clamp_max",
    "clamp_max_",
    "clamp_min",
    "clamp_min_",
    "clip",
    "clip_",
    "fmax",
    "fmin",
    "heaviside",
    "masked_fill",
    "maximum",
    "minimum",
    "nan_to_num",
    "nan_to_num_",
    "where",
]

WHERE: Pointwise = Pointwise(
    "where",
    lambda condition, x, y: np.where(condition, x, y),
    Typing(masks=1),
    None,
    lambda grad, condition: WHERE(condition, grad, 0),
    lambda grad, condition: WHERE(condition, 0, grad),
)


def _check_mask(op: str, mask: Tensor) -> None:
    if layout_of(op, mask).kind != "b":
        raise RuntimeError(f"{op}: the mask is {mask._dtype}; pass a boolean one, as from .bool()")


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(
    condition: Tensor, input: Tensor | Number, other: Tensor | Number, *, out: Out = None
) -> Tensor: ...
def where(condition: Tensor, input: Any = None, other: Any = None, *, out: Out = None) -> Any:
    """`input` where `condition` holds, else `other`. Given only a condition, its true indices."""
    if input is None and other is None and out is None:
        layout_of("where", condition)
        return condition.nonzero(as_tuple=True)
    if layout_of("where", condition).kind != "b":
        if condition._dtype is dtypes.uint8:
            warn("where: a uint8 condition is deprecated; convert it with .bool()")
            condition = condition.bool()
        _check_mask("where", condition)
    for choice in (input, other):
        if type(choice) is int and not 0 <= choice < 128:  # every dtype holds the rest
            check_fits("where", choice, common_dtype("where", (input, other)))
    return compute(WHERE, out, condition, input, other)


def _where_method(input: Tensor, condition: Tensor, other: Tensor | Number) -> Tensor:
    """The tensor's elements where `condition` holds, else `other`."""
    return where(condition, input, other)


@deferrable
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | Number, *, out: Out = None) -> Tensor:
    """A contiguous copy that holds `value`, in the dtype of `input`, where `mask` is true."""
    op = "masked_fill"
    _check_mask(op, mask)
    if layout_of(op, input).shape != mask._layout.shape:
        broadcast(op, (input._layout.shape, mask._layout.shape))
    if not isinstance(value, TensorBase):
        check_fits(op, value, input._dtype)
        value = number_as(value, input._dtype).item()
    elif value._layout.ndim:
        raise RuntimeError(
            f"{op}: the value has shape {list(value.shape)}; pass a 0-dim tensor, or use where"
        )
    else:
        value = value.to(input._dtype)
    result = compute(WHERE, out, mask, value, input)
    return result.contiguous() if out is None else result


_LARGER_SHARE: Pointwise = Pointwise(
    "maximum_backward",
    lambda g, x, y: np.where(x < y, 0, np.where(x == y, g / 2, g)),
    ANY,
    lambda grad, x, y: _LARGER_SHARE(grad, x, y),
    None,
    None,
)

maximum = binary(
    "maximum",
    "The larger of each pair, or NaN if either is. A tie shares the gradient equally.",
    np.maximum,
    ORDERED,
    lambda grad, x, y: _LARGER_SHARE(grad, x, y),
    lambda grad, x, y: _LARGER_SHARE(grad, y, x),
)
minimum = binary(
    "minimum",
    "The smaller of each pair, or NaN if either is. A tie shares the gradient equally.",
    np.minimum,
    ORDERED,
    lambda grad, x, y: _LARGER_SHARE(grad, y, x),
    lambda grad, x, y: _LARGER_SHARE(grad, x, y),
)
fmax = binary(
    "fmax",
    "The larger of each pair, passing over NaN. A tie gives the gradient to `input`.",
    lambda x, y: np.where((x >= y) | (y != y), x, y),
    ORDERED,
    lambda grad, x, y: WHERE((x >= y) | (y != y), grad, 0),
    lambda grad, x, y: WHERE((x >= y) | (y != y), 0, grad),
)
fmin = binary(
    "fmin",
    "The smaller of each pair, passing over NaN. A tie gives the gradient to `input`.",
    lambda x, y: np.where((x <= y) | (y != y), x, y),
    ORDERED,
    lambda grad, x, y: WHERE((x <= y) | (y != y), grad, 0),
    lambda grad, x, y: WHERE((x <= y) | (y != y), 0, grad),
)
HEAVISIDE = Pointwise(
    "heaviside",
    lambda x, y: np.where(x == 0, y, (x > 0).astype(x.dtype)),
    ORDERED,
    flat,
    lambda grad, x: WHERE(x == 0, grad, 0),
)


def heaviside(input: Tensor, values: Tensor, *, out: Out = None) -> Tensor:
    """1 where `input` is positive, `values` where it is zero, and 0 elsewhere."""
    if layout_of("heaviside", input).dtype != layout_of("heaviside", values).dtype:
        raise RuntimeError(
            f"heaviside: input is {input._dtype} but values is {values._dtype}; "
            "convert one with .to(dtype)"
        )
    return compute(HEAVISIDE, out, input, values)


_IF_BETWEEN: Pointwise = Pointwise(
    "clamp_backward",
    lambda g, x, low, high: np.where((low <= x) & (x <= high), g, 0),
    ANY,
    lambda grad, x, low, high: _IF_BETWEEN(grad, x, low, high),
    None,
    None,
    None,
)
CLAMP = Pointwise(
    "clamp",
    lambda x, low, high: np.minimum(np.maximum(x, low), high),
    ORDERED,
    lambda grad, x, low, high: _IF_BETWEEN(grad, x, low, high),
    lambda grad, x, low, high: WHERE((x < low) & (low < high), grad, 0),
    lambda grad, x, low, high: WHERE((x > high) | (high < low), grad, 0),
)
CLAMP_MIN = Pointwise(
    "clamp_min",
    np.maximum,
    ORDERED,
    lambda grad, x, y: _IF_BETWEEN(grad, x, y, np.inf),
    lambda grad, x, y: WHERE(x < y, grad, 0),
)
CLAMP_MAX = Pointwise(
    "clamp_max",
    np.minimum,
    ORDERED,
    lambda grad, x, y: _IF_BETWEEN(grad, x, -np.inf, y),
    lambda grad, x, y: WHERE(x > y, grad, 0),
)


def _check_bounds(op: str, input: Tensor, low: Any, high: Any) -> None:
    """Refuse whole-number bounds that would push every element out of its integer dtype."""
    bounds = [bound for bound in (low, high) if bound is not None]
    if layout_of(op, input).kind in "iu" and all(type(bound) is int for bound in bounds):
        limits = dtypes.iinfo(input._dtype)
        too_high = low is not None and min(bounds) > limits.max
        if too_high or (high is not None and high < limits.min):
            raise RuntimeError(
                f"{op}: no {input._dtype} lies within min={low} and max={high}; use a wider dtype"
            )


def clamp_min(input: Tensor, min: Tensor | Number, *, out: Out = None) -> Tensor:
    """Each element raised to at least `min`."""
    _check_bounds("clamp_min", input, min, None)
    return compute(CLAMP_MIN, out, input, min)


def clamp_max(input: Tensor, max: Tensor | Number, *, out: Out = None) -> Tensor:
    """Each element lowered to at most `max`."""
    _check_bounds("clamp_max", input, None, max)
    return compute(CLAMP_MAX, out, input, max)


@deferrable
def clamp(
    input: Tensor,
    min: Tensor | Number | None = None,
    max: Tensor | Number | None = None,
    *,
    out: Out = None,
) -> Tensor:
    """Each element moved into `[min, max]`. Where the bounds cross, `max` wins."""
    _check_bounds("clamp", input, min, max)
    if min is None and max is None:
        raise RuntimeError("clamp: min and max are both None; pass at least one of them")
    if min is None:
        return compute(CLAMP_MAX, out, input, max)
    if max is None:
        return compute(CLAMP_MIN, out, input, min)
    return compute(CLAMP, out, input, min, max)


NAN_TO_NUM = Pointwise(
    "nan_to_num",
    lambda x, nan, posinf, neginf: np.where(
        np.isfinite(x), x, np.where(x > 0, posinf, np.where(x < 0, neginf, nan))
    ),
    Typing("f", remedy="pass real numbers as the replacements"),
    lambda grad, x: WHERE(x.isfinite(), grad, 0),
    None,
    None,
    None,
)


def nan_to_num(
    input: Tensor,
    nan: float | None = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    *,
    out: Out = None,
) -> Tensor:
    """NaN and the infinities replaced; by default with zero and the dtype's extremes."""
    kind = layout_of("nan_to_num", input).kind
    if kind not in "fc":
        return deliver("nan_to_num", input.clone(), out)
    largest = dtypes.finfo(input._dtype).max
    replacements = (
        0.0 if nan is None else nan,
        largest if posinf is None else posinf,
        -largest if neginf is None else neginf,
    )
    if kind == "f":
        return compute(NAN_TO_NUM, out, input, *replacements)
    parts = [NAN_TO_NUM(part, *replacements) for part in (input.real, input.imag)]
    return deliver("nan_to_num", COMPLEX(*parts), out)


clip = clamp
clamp_ = clip_ = in_place(clamp)
clamp_max_ = in_place(clamp_max)
clamp_min_ = in_place(clamp_min)
nan_to_num_ = in_place(nan_to_num)


class Methods:
    clamp = clip = clamp
    clamp_ = clip_ = clamp_
    clamp_max = clamp_max
    clamp_max_ = clamp_max_
    clamp_min = clamp_min
    clamp_min_ = clamp_min_
    fmax = fmax
    fmin = fmin
    heaviside, heaviside_ = heaviside, in_place(heaviside)
    masked_fill = masked_fill
    masked_fill_ = in_place(masked_fill)
    maximum = maximum
    minimum = minimum
    nan_to_num = nan_to_num
    nan_to_num_ = nan_to_num_
    where = _where_method
