"""Losses that compare each element of the input with one of the target."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from autobit.core.base import array_of
from autobit.core.shapes import broadcast
from autobit.nn.functional.loss_reduction import chosen_reduction, reduced
from autobit.ops.activations import logsigmoid
from autobit.ops.pointwise import Pointwise, Typing
from autobit.tensor import Tensor

__all__ = ["binary_cross_entropy_with_logits", "l1_loss", "mse_loss"]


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


def _check_sizes(op: str, input: Tensor, target: Tensor, weight: Tensor | None) -> None:
    shape, wanted = array_of(op, input).shape, array_of(op, target).shape
    if shape != wanted:
        warnings.warn(
            f"{op}: using a target size {list(wanted)} that is different to the input size "
            f"{list(shape)}; they are broadcast, which is rarely meant, so give them one shape",
            stacklevel=3,
        )
        shape = broadcast(op, (shape, wanted))
    if weight is not None and array_of(op, weight).shape != shape:
        raise ValueError(f"{op}: weight has shape {list(weight.shape)}; pass {list(shape)}")


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The mean of `abs(input - target) ** 2`, which is real for complex tensors too."""
    reduction = chosen_reduction("mse_loss", size_average, reduce, reduction)
    _check_sizes("mse_loss", input, target, weight)
    losses = SQUARED_ERROR(input, target)
    return reduced(losses if weight is None else losses * weight, reduction, weight)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The mean of `abs(input - target)`, which is real for complex tensors too."""
    reduction = chosen_reduction("l1_loss", size_average, reduce, reduction)
    _check_sizes("l1_loss", input, target, weight)
    losses = (input - target).abs()
    return reduced(losses if weight is None else losses * weight, reduction, weight)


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
    op = LOGIT_LOSS.name
    reduction = chosen_reduction(op, size_average, reduce, reduction)
    shape = array_of(op, input).shape
    if array_of(op, target).shape != shape:
        raise ValueError(
            f"{op}: target size {list(target.shape)} must be the same as input size {list(shape)}"
        )
    if not (input._dtype.is_floating_point and target._dtype.is_floating_point):
        raise NotImplementedError(
            f"{op}: got {input._dtype} and {target._dtype}; pass real floating-point tensors"
        )
    for name, factor in (("weight", weight), ("pos_weight", pos_weight)):
        if factor is not None and broadcast(op, (shape, array_of(op, factor).shape)) != shape:
            raise RuntimeError(
                f"{op}: {name} has shape {list(factor.shape)}; "
                f"pass one that broadcasts to {list(shape)}"
            )
    losses = LOGIT_LOSS(input, target, 1 if pos_weight is None else pos_weight.type_as(input))
    return reduced(losses if weight is None else losses * weight.type_as(losses), reduction)
