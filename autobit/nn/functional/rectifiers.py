"""The less common relatives of `relu`, and the functions that shrink toward zero."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.autocast import in_lower_precision
from autobit.core.base import layout_of
from autobit.core.loaded_weights import widened_beside
from autobit.core.modes import autocasting
from autobit.ops.copies.writes import InPlace, check_fits, compute, in_place
from autobit.ops.pointwise.activations import (
    FLOAT,
    HARDTANH_BACKWARD,
    REAL,
    activate,
    leaky_relu,
    log1p_exp,
    real_number,
    softplus,
    until_flat,
)
from autobit.ops.pointwise.elementary import logistic
from autobit.ops.pointwise.kind import Pointwise
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.pointwise.shared_rules import fused_backward
from autobit.ops.random.from_tensors import rrelu_slopes
from autobit.tape.nodes import next_turn
from autobit.tensor import Tensor

__all__ = [
    "celu",
    "celu_",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "mish",
    "prelu",
    "rrelu",
    "rrelu_",
    "selu",
    "selu_",
    "softshrink",
    "threshold",
    "threshold_",
]

# The values for which a mean of 0 and a variance of 1 are a fixed point of `selu`.
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _scaled_elu_slope(x: Tensor, alpha: float, rate: float, scale: float) -> Tensor:
    linear = x > 0
    return WHERE(linear, scale, (WHERE(linear, 0, x) * rate).exp() * (alpha * rate * scale))


def _scaled_elu(name: str) -> Pointwise:
    def formula(x: Any, alpha: Any, rate: Any, scale: Any) -> Any:
        return scale * np.where(x > 0, x, alpha * np.expm1(x * rate))

    return Pointwise(name, formula, FLOAT, _scaled_elu_slope, None, None, None)


SELU, CELU = _scaled_elu("selu"), _scaled_elu("celu")


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`1.0507 * elu(input, 1.6733)`, which keeps a mean of 0 and a variance of 1."""
    return activate(SELU, inplace, input, alpha=SELU_ALPHA, rate=1.0, scale=SELU_SCALE)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and `alpha * (exp(input / alpha) - 1)` elsewhere."""
    if not real_number("celu", "alpha", alpha):
        raise RuntimeError("celu: alpha is 0; pass a number that the input can be divided by")
    return activate(CELU, inplace, input, alpha=alpha, rate=1 / alpha, scale=1.0)


def _mish_slope(x: Any) -> Any:
    gate = np.tanh(log1p_exp(x))
    return gate + x * logistic(x) * (1 - gate * gate)


def _mish_curvature(x: Tensor) -> Tensor:
    x = until_flat(x)
    gate, rise = softplus(x).tanh(), x.sigmoid()
    return rise * (1 - gate * gate) * (2 + x * (1 - rise - 2 * rise * gate))


MISH_BACKWARD = fused_backward("mish", _mish_slope, _mish_curvature)
MISH = Pointwise(
    "mish", lambda x: x * np.tanh(log1p_exp(x)), FLOAT, lambda grad, x: MISH_BACKWARD(grad, x)
)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * tanh(softplus(input))`."""
    return activate(MISH, inplace, input)


def _ramp(x: Any) -> Any:
    return np.minimum(6, np.maximum(0, x + 3)) / 6


HARDSIGMOID = Pointwise(
    "hardsigmoid", _ramp, FLOAT, lambda grad, x: HARDTANH_BACKWARD(grad / 6, x, -3, 3)
)
HARDSWISH = Pointwise(
    "hardswish",
    lambda x: x * _ramp(x),
    FLOAT,
    lambda grad, x: WHERE(x <= -3, 0, WHERE(x >= 3, grad, grad * (x / 3 + 0.5))),
)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`input / 6 + 1 / 2`, clamped to [0, 1]."""
    return activate(HARDSIGMOID, inplace, input)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * hardsigmoid(input)`."""
    return activate(HARDSWISH, inplace, input)


def _outside_band(grad: Tensor, x: Tensor, lambd: float) -> Tensor:
    return WHERE(x.abs() <= lambd, 0, grad)


HARDSHRINK = Pointwise(
    "hardshrink", lambda x, lambd: np.where(abs(x) <= lambd, 0, x), FLOAT, _outside_band, None
)
SOFTSHRINK = Pointwise(
    "softshrink",
    lambda x, lambd: x - np.minimum(lambd, np.maximum(-lambd, x)),
    FLOAT,
    _outside_band,
    None,
)


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """`input`, but 0 where it is within `lambd` of 0."""
    return activate(HARDSHRINK, False, input, lambd=lambd)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """`input` moved toward 0 by `lambd`, and no further than 0."""
    if not real_number("softshrink", "lambd", lambd) >= 0:
        raise RuntimeError(f"softshrink: lambd is {lambd}; pass a number that is not negative")
    return activate(SOFTSHRINK, False, input, lambd=lambd)


THRESHOLD = Pointwise(
    "threshold",
    lambda x, threshold, value: np.where(x <= threshold, value, x),
    REAL,
    lambda grad, x, threshold: WHERE(x <= threshold, 0, grad),
    None,
    None,
)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`input` where it exceeds `threshold`, and `value` elsewhere."""
    layout_of("threshold", input)
    if input._dtype._category == dtypes.INTEGER:
        check_fits("threshold", threshold, input._dtype)
        check_fits("threshold", value, input._dtype)
        threshold, value = int(threshold), int(value)
    return activate(THRESHOLD, inplace, input, threshold=threshold, value=value)


PRELU = Pointwise(
    "prelu",
    lambda x, slope: np.where(x > 0, x, x * slope),
    FLOAT,
    lambda grad, x, slope: WHERE(x > 0, grad, grad * slope),
    lambda grad, x: WHERE(x > 0, 0, grad * x),
)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with learned slopes: one for all, or one for each channel in dimension 1."""
    if autocasting:
        input, weight = in_lower_precision(input, weight)
    shape, slopes = layout_of("prelu", input).shape, layout_of("prelu", weight)
    channels = shape[1] if len(shape) > 1 else 1
    if slopes.ndim > 1 or slopes.size not in (1, channels):
        raise RuntimeError(
            f"prelu: the weight has shape {list(slopes.shape)}; pass one slope, or a vector with "
            f"one for each of the {channels} channels"
        )
    FLOAT.apply("prelu", (input,))
    if weight._dtype is not input._dtype:
        input, weight = widened_beside(input, weight)
    if weight._dtype is not input._dtype:
        raise RuntimeError(
            f"prelu: the input is {input._dtype} and the weight is {weight._dtype}; convert one "
            "with .to(dtype)"
        )
    aligned = () if slopes.size == 1 else (channels,) + (1,) * (len(shape) - 2)
    return PRELU(input, weight.view(aligned))


def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """`leaky_relu` with slopes drawn from [lower, upper] in training, and else with their mean."""
    if lower > upper:
        raise RuntimeError(f"rrelu: lower {lower} is greater than upper {upper}; swap them")
    if not training:
        return leaky_relu(input, (lower + upper) / 2, inplace)
    layout_of("rrelu", input)
    FLOAT.apply("rrelu", (input,))
    slopes = rrelu_slopes(input, lower, upper)
    return compute(PRELU, InPlace("rrelu", input, next_turn()) if inplace else None, input, slopes)


celu_, rrelu_ = in_place(celu), in_place(rrelu)
selu_, threshold_ = in_place(selu), in_place(threshold)
