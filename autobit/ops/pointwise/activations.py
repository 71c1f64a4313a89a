"""The nonlinearities of neural networks. All but `relu` are public through `nn.functional`."""

from __future__ import annotations

import math
import numbers
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import TensorBase, layout_of
from autobit.core.deferring import deferrable
from autobit.ir.scalar.special import erf
from autobit.ops.copies.writes import InPlace, Out, check_fits, compute, in_place
from autobit.ops.pointwise.elementary import logistic
from autobit.ops.pointwise.kind import Pointwise, Typing
from autobit.ops.pointwise.shared_rules import flat, fused_backward
from autobit.ops.reductions.sums import widened
from autobit.tape.nodes import next_turn
from autobit.tape.views import node_of

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["relu", "relu_"]

_NO_ORDER = "complex numbers have no order, so use nn.ModReLU, nn.CReLU, nn.ZReLU or nn.Cardioid"
REAL = Typing("if", remedy=f"convert a mask with .float(); {_NO_ORDER}")
FLOAT = Typing("f", remedy=f"convert integers with .float(); {_NO_ORDER}")


def real_number(op: str, name: str, value: Any) -> Any:
    if isinstance(value, TensorBase) and not value._layout.ndim and node_of(value) is None:
        value = value.item()  # type: ignore[attr-defined]
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{op}: {name} is {type(value).__name__}; pass a real number")
    return value


RELU_BACKWARD: Pointwise = Pointwise(
    "relu_backward",
    lambda g, y: np.where(y <= 0, 0, g),
    FLOAT,
    lambda grad, y: RELU_BACKWARD(grad, y),
    flat,
)
RELU = Pointwise(
    "relu", lambda x: np.maximum(0, x), REAL, lambda grad, out: RELU_BACKWARD(grad, out)
)


def relu(input: Tensor, *, out: Out = None) -> Tensor:
    """`max(input, 0)`. Its gradient at 0 is 0."""
    layout_of("relu", input)
    return RELU(input) if out is None else compute(RELU, out, input)


relu_ = in_place(relu)

LEAKY_RELU_BACKWARD: Pointwise = Pointwise(
    "leaky_relu_backward",
    lambda g, x, slope: np.where(x > 0, g, g * slope),
    FLOAT,
    lambda grad, x, slope: LEAKY_RELU_BACKWARD(grad, x, slope),
    flat,
    None,
)
LEAKY_RELU = Pointwise(
    "leaky_relu",
    lambda x, slope: np.where(x > 0, x, x * slope),
    FLOAT,
    lambda grad, x, slope: LEAKY_RELU_BACKWARD(grad, x, slope),
    None,
)

HARDTANH_BACKWARD: Pointwise = Pointwise(
    "hardtanh_backward",
    lambda g, x, low, high: np.where((x <= low) | (x >= high), 0, g),
    FLOAT,
    lambda grad, x, low, high: HARDTANH_BACKWARD(grad, x, low, high),
    flat,
    None,
    None,
)
HARDTANH = Pointwise(
    "hardtanh",
    lambda x, low, high: np.minimum(high, np.maximum(low, x)),
    REAL,
    lambda grad, x, low, high: HARDTANH_BACKWARD(grad, x, low, high),
    None,
    None,
)


def _elu_slope(x: Tensor, alpha: float) -> Tensor:
    linear = x > 0
    return (x.masked_fill(linear, 0).exp() * alpha).masked_fill(linear, 1)


ELU = Pointwise(
    "elu", lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)), FLOAT, _elu_slope, None
)


def log1p_exp(x: Any) -> Any:
    return np.maximum(0, x) + np.log1p(np.exp(-abs(x)))


def _softplus_slope(x: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = x * beta
    return scaled.sigmoid().masked_fill(scaled > threshold, 1)


SOFTPLUS = Pointwise(
    "softplus",
    lambda x, beta, threshold: np.where(x * beta > threshold, x, log1p_exp(x * beta) / beta),
    FLOAT,
    _softplus_slope,
    None,
    None,
)
LOGSIGMOID = Pointwise("logsigmoid", lambda x: -log1p_exp(-x), FLOAT, lambda x: (-x).sigmoid())


def until_flat(x: Tensor) -> Tensor:
    """`x`, held back where a gate is flat in every dtype, so that no curvature is 0 times inf."""
    return x if x.is_complex() else widened(x).clamp(-800, 800)


def _silu_slope(x: Any) -> Any:
    gate = logistic(x)
    return gate * (1 + x * (1 - gate))


def _silu_curvature(x: Tensor) -> Tensor:
    x = until_flat(x)
    gate = x.sigmoid()
    return gate * (1 - gate) * (2 + x * (1 - 2 * gate))


SILU_BACKWARD = fused_backward("silu", _silu_slope, _silu_curvature)
SILU = Pointwise(
    "silu", lambda x: x * logistic(x), Typing("fc"), lambda grad, x: SILU_BACKWARD(grad, x)
)

_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)


def _normal_cdf(x: Any) -> Any:
    return 0.5 + 0.5 * erf(x * math.sqrt(0.5))


def _gelu_curvature(x: Tensor) -> Tensor:
    squares = until_flat(x).square()
    return _NORMAL_PEAK * (2 - squares) * (-0.5 * squares).exp()


GELU_BACKWARD = fused_backward(
    "gelu",
    lambda x: _normal_cdf(x) + _NORMAL_PEAK * x * np.exp(-0.5 * x * x),
    _gelu_curvature,
)

# The tanh approximation is x * sigmoid(_LINEAR * x + _CUBIC * x ** 3), since 1 + tanh(u) is
# 2 * sigmoid(2 * u). This form does not cancel for negative x.
_LINEAR = 4 * _NORMAL_PEAK
_CUBIC = 0.044715 * _LINEAR


def _gelu_logit(x: Any) -> Any:
    return x * (_LINEAR + _CUBIC * (x * x))


def _gelu_tanh_slope(x: Any) -> Any:
    gate = logistic(_gelu_logit(x))
    # Where x * x would overflow, this has made the product 0 already.
    bend = gate * (1 - gate) * x
    return gate + bend * _LINEAR + bend * x * x * (3 * _CUBIC)


def _gelu_tanh_curvature(x: Tensor) -> Tensor:
    x = until_flat(x)
    gate, rise = _gelu_logit(x).sigmoid(), _LINEAR + 3 * _CUBIC * (x * x)
    return gate * (1 - gate) * (2 * rise + x * ((1 - 2 * gate) * rise * rise + 6 * _CUBIC * x))


GELU_TANH_BACKWARD = fused_backward("gelu_tanh", _gelu_tanh_slope, _gelu_tanh_curvature)
GELU = Pointwise(
    "gelu", lambda x: x * _normal_cdf(x), FLOAT, lambda grad, x: GELU_BACKWARD(grad, x)
)
GELU_TANH = Pointwise(
    "gelu_tanh",
    lambda x: x * logistic(_gelu_logit(x)),
    FLOAT,
    lambda grad, x: GELU_TANH_BACKWARD(grad, x),
)


def activate(op: Pointwise, inplace: bool, input: Tensor, **settings: Any) -> Tensor:
    """An activation, with the real numbers that shape it."""
    if layout_of(op.name, input).kind != "f":
        # The tensor alone must suit the op, before a float setting can promote it.
        op.typing.apply(op.name, (input,))
    operands = [real_number(op.name, name, value) for name, value in settings.items()]
    return compute(op, InPlace(op.name, input, next_turn()) if inplace else None, input, *operands)


@deferrable
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and `input * negative_slope` elsewhere."""
    return activate(LEAKY_RELU, inplace, input, negative_slope=negative_slope)


@deferrable
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and `alpha * (exp(input) - 1)` elsewhere."""
    return activate(ELU, inplace, input, alpha=alpha)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """`input` clamped to a range. Unlike `clamp`, its gradient at either end is 0."""
    layout_of("hardtanh", input)
    low = real_number("hardtanh", "min_val", min_val)
    high = real_number("hardtanh", "max_val", max_val)
    if low > high:
        raise ValueError(f"hardtanh: min_val {low} is greater than max_val {high}; swap them")
    if input._dtype._category == dtypes.INTEGER:
        check_fits("hardtanh", low, input._dtype)
        check_fits("hardtanh", high, input._dtype)
        low, high = int(low), int(high)
        if low < 0 and not input._dtype.is_signed:
            raise RuntimeError(f"hardtanh: {input._dtype} cannot hold min_val {low}; pass 0")
    return activate(HARDTANH, inplace, input, min_val=low, max_val=high)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`hardtanh(input, 0, 6)`."""
    return hardtanh(input, 0, 6, inplace)


@deferrable
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * input)) / beta`, or `input` where `beta * input` exceeds `threshold`."""
    return activate(SOFTPLUS, False, input, beta=beta, threshold=threshold)


def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(input))`, without overflow."""
    return activate(LOGSIGMOID, False, input)


@deferrable
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * sigmoid(input)`."""
    return activate(SILU, inplace, input)


@deferrable
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`input` times the normal distribution function of `input`, or its "tanh" approximation."""
    if approximate not in ("none", "tanh"):
        raise RuntimeError(f"gelu: approximate is {approximate!r}; pass 'none' or 'tanh'")
    return activate(GELU if approximate == "none" else GELU_TANH, False, input)


class Methods:
    relu, relu_ = relu, relu_
