"""Losses that compare each element of the input with one of the target."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core.autocast import in_float32
from autobit.core.deferring import deferrable
from autobit.core.modes import autocasting
from autobit.nn.functional.loss_checks import WITHIN, check_binary, check_sizes
from autobit.nn.functional.loss_reduction import (
    chosen_reduction,
    in_precision_of,
    reduced,
    weighted,
)
from autobit.ops.pointwise.activations import logsigmoid
from autobit.ops.pointwise.double_precision import doubled
from autobit.ops.pointwise.kind import Pointwise, Typing
from autobit.ops.reductions.sums import widened
from autobit.tensor import Tensor

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "huber_loss",
    "l1_loss",
    "mse_loss",
    "smooth_l1_loss",
]


def _operands(input: Tensor, target: Tensor, weight: Tensor | None) -> tuple[Tensor, Tensor]:
    """With room for a loss that does not fit their dtype, but whose share of the total does."""
    roomy = widened if weight is None else doubled
    return roomy(input), roomy(target)


def _squared_error(x: Any, y: Any) -> Any:
    error = x - y
    if error.dtype.kind == "c":
        return error.real * error.real + error.imag * error.imag
    return error * error


_SQUARED_ERROR_GRAD = Pointwise(
    "mse_loss_backward",
    lambda g, x, y: 2 * g * (x - y),
    Typing("fc"),
    lambda x, y: 2 * (x - y),
    lambda g: 2 * g,
    lambda g: -2 * g,
)
SQUARED_ERROR = Pointwise(
    "mse_loss",
    _squared_error,
    Typing("fc", result="real", remedy="convert it with .float()"),
    lambda grad, x, y: _SQUARED_ERROR_GRAD(grad, x, y),
    lambda grad, x, y: _SQUARED_ERROR_GRAD(grad, y, x),
)


@deferrable
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The mean of `abs(input - target) ** 2`, which is real for complex tensors too."""
    if autocasting:
        input, target, weight = in_float32(input, target, weight)
    reduction = chosen_reduction("mse_loss", size_average, reduce, reduction)
    check_sizes("mse_loss", input, target, weight)
    losses = weighted(SQUARED_ERROR(*_operands(input, target, weight)), weight)
    return in_precision_of(reduced(losses, reduction, weight), input, target, weight)


@deferrable
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The mean of `abs(input - target)`, which is real for complex tensors too."""
    if autocasting:
        input, target, weight = in_float32(input, target, weight)
    reduction = chosen_reduction("l1_loss", size_average, reduce, reduction)
    check_sizes("l1_loss", input, target, weight)
    x, y = _operands(input, target, weight)
    losses = weighted((x - y).abs(), weight)
    return in_precision_of(reduced(losses, reduction, weight), input, target, weight)


def _huber(x: Any, y: Any, delta: Any) -> Any:
    distance, bend = abs(x - y), delta.real
    return np.where(distance < bend, 0.5 * distance * distance, bend * (distance - 0.5 * bend))


def _shortened(error: Tensor, delta: float) -> Tensor:
    """The error, with its magnitude limited to `delta`."""
    if error._dtype.is_complex:
        return error / error.abs().clamp_min(delta) * delta
    return error.clamp(-delta, delta)


HUBER = Pointwise(
    "huber_loss",
    _huber,
    SQUARED_ERROR.typing,
    lambda grad, x, y, delta: grad * _shortened(x - y, delta),
    lambda grad, x, y, delta: grad * _shortened(y - x, delta),
    None,
)


@deferrable
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """The mean of `d ** 2 / 2` for `d = abs(input - target)`, continued linearly past `delta`."""
    if autocasting:
        input, target, weight = in_float32(input, target, weight)
    reduction = chosen_reduction("huber_loss", None, None, reduction)
    check_sizes("huber_loss", input, target, weight)
    if not delta > 0:
        raise RuntimeError(f"huber_loss: delta is {delta}; pass a positive number")
    losses = weighted(HUBER(*_operands(input, target, weight), float(delta)), weight)
    return in_precision_of(reduced(losses, reduction), input, target, weight)


@deferrable
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """`huber_loss` with `delta=beta`, divided by `beta`. For `beta=0` it is `l1_loss`."""
    if autocasting:
        input, target = in_float32(input, target)
    op = "smooth_l1_loss"
    reduction = chosen_reduction(op, size_average, reduce, reduction)
    check_sizes(op, input, target)
    if not beta >= 0:
        raise RuntimeError(f"{op}: beta is {beta}; pass a number that is not negative")
    x, y = widened(input), widened(target)
    losses = HUBER(x, y, float(beta)) / beta if beta else (x - y).abs()
    return in_precision_of(reduced(losses, reduction), input, target)


def _probability_loss(x: Any, y: Any) -> Any:
    return (y - 1) * np.maximum(np.log1p(-x), -100) - y * np.maximum(np.log(x), -100)


def _bounded_log_odds_against(x: Tensor) -> Tensor:
    # The ends are replaced before the logarithms too, whose slopes there would be 0 / 0.
    never, always = x == 0, x == 1
    against = (-x.masked_fill(always, 0)).log1p().masked_fill(always, -100)
    return against - x.masked_fill(never, 1).log().clamp_min(-100).masked_fill(never, -100)


PROBABILITY_LOSS = Pointwise(
    "binary_cross_entropy",
    _probability_loss,
    Typing("f"),
    lambda x, y: (x - y) / (x * (1 - x)).clamp_min(1e-12),
    _bounded_log_odds_against,
)


@deferrable
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross-entropy between two probabilities. Each logarithm is at least -100."""
    if autocasting:
        input, target, weight = in_float32(input, target, weight)
    op = "binary_cross_entropy"
    reduction = chosen_reduction(op, size_average, reduce, reduction)
    check_binary(op, input, target, weight=weight)
    message = op + ": got {}; all elements of the input and the target should be between 0 and 1"
    x, y = (
        WITHIN(widened(operand), low=0, high=1, error=RuntimeError, message=message)
        for operand in (input, target)
    )
    losses = PROBABILITY_LOSS(x, y)
    return reduced(weighted(losses, weight), reduction).to(input._dtype)


def _logit_loss(x: Any, y: Any, boost: Any) -> Any:
    tail = np.log1p(np.exp(-abs(x)))
    if_negative, if_positive = np.maximum(x, 0) + tail, np.maximum(-x, 0) + tail
    # An infinite logit on the side of its label costs 0, not 0 * inf.
    return np.where(y == 1, 0, (1 - y) * if_negative) + np.where(y == 0, 0, boost * y * if_positive)


LOGIT_LOSS = Pointwise(
    "binary_cross_entropy_with_logits",
    _logit_loss,
    Typing("f", remedy="pass real logits, and convert integers with .float()"),
    lambda x, y, boost: (1 - y) * x.sigmoid() - boost * y * (-x).sigmoid(),
    lambda x, boost: logsigmoid(-x) - boost * logsigmoid(x),
    lambda x, y: -y * logsigmoid(x),
)


@deferrable
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The cross-entropy between `sigmoid(input)` and the probabilities `target`, without overflow.

    `weight` scales each loss, and `pos_weight` the part of it that the positive class gives.
    """
    if autocasting:
        input, target, weight, pos_weight = in_float32(input, target, weight, pos_weight)
    op = LOGIT_LOSS.name
    reduction = chosen_reduction(op, size_average, reduce, reduction)
    check_binary(op, input, target, weight=weight, pos_weight=pos_weight)
    x, y = _operands(input, target, pos_weight if weight is None else weight)
    losses = LOGIT_LOSS(x, y, 1 if pos_weight is None else pos_weight.type_as(x))
    losses = weighted(losses, None if weight is None else weight.type_as(losses))
    return in_precision_of(reduced(losses, reduction), input, target)
