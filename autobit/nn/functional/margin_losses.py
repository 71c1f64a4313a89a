"""Losses that ask for a margin between scores or distances."""

from __future__ import annotations

import functools
from collections.abc import Callable

from autobit.core import dtypes
from autobit.core.autocast import in_float32
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.modes import autocasting
from autobit.nn.functional.loss_checks import WITHIN, check_real, check_sizes
from autobit.nn.functional.loss_reduction import (
    chosen_reduction,
    in_precision_of,
    reduced,
    weighted,
)
from autobit.nn.functional.pointwise_losses import LOGIT_LOSS
from autobit.nn.functional.vectors import pairwise_distance
from autobit.ops.creation.ranges import arange
from autobit.ops.pointwise.activations import logsigmoid
from autobit.ops.pointwise.double_precision import doubled
from autobit.tensor import Tensor

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_ranking_loss",
    "multi_margin_loss",
    "multilabel_margin_loss",
    "multilabel_soft_margin_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]


def _check_same_ndim(op: str, *operands: Tensor) -> None:
    if len({layout_of(op, operand).ndim for operand in operands}) > 1:
        shapes = [list(operand.shape) for operand in operands]
        raise RuntimeError(f"{op}: got shapes {shapes}; pass the same number of dimensions")


@deferrable
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`input` where the target is 1, and `max(margin - input, 0)` where it is -1."""
    if autocasting:
        input, target = in_float32(input, target)
    op = "hinge_embedding_loss"
    reduction = chosen_reduction(op, size_average, reduce, reduction)
    check_real(op, input, target)
    apart = (margin - input).clamp_min(0).where(target != 1, 0)
    return reduced(apart + input.where(target != -1, 0), reduction)


@deferrable
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`max(margin - target * (input1 - input2), 0)`. A target of 1 ranks `input1` higher."""
    if autocasting:
        input1, input2, target = in_float32(input1, input2, target)
    op = "margin_ranking_loss"
    reduction = chosen_reduction(op, size_average, reduce, reduction)
    check_real(op, input1, input2, target)
    _check_same_ndim(op, input1, input2, target)
    losses = (float(margin) - target * (doubled(input1) - doubled(input2))).clamp_min(0)
    return in_precision_of(reduced(losses, reduction), input1, input2, target)


@deferrable
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`log(1 + exp(-target * input))` for targets of 1 or -1, without overflow."""
    if autocasting:
        input, target = in_float32(input, target)
    op = "soft_margin_loss"
    reduction = chosen_reduction(op, size_average, reduce, reduction)
    check_real(op, input, target)
    check_sizes(op, input, target)
    return reduced(-logsigmoid(input * target.type_as(input)), reduction)


@deferrable
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The binary cross-entropy of logits, averaged over the classes in the last dimension."""
    op = "multilabel_soft_margin_loss"
    reduction = chosen_reduction(op, size_average, reduce, reduction)
    check_real(op, input, target)
    losses = weighted(LOGIT_LOSS(doubled(input), target, 1), weight)
    return in_precision_of(reduced(losses.mean(-1), reduction), input, target, weight)


@deferrable
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`1 - cos` of two vectors where the target is 1, and `max(cos - margin, 0)` where it is -1."""
    if autocasting:
        input1, input2, target = in_float32(input1, input2, target)
    op = "cosine_embedding_loss"
    reduction = chosen_reduction(op, size_average, reduce, reduction)
    check_real(op, input1, input2, target)
    if target._layout.ndim > 1 or {input1._layout.ndim, input2._layout.ndim} != {
        target._layout.ndim + 1
    }:
        raise RuntimeError(
            f"{op}: got inputs of shapes {list(input1.shape)} and {list(input2.shape)} for a "
            f"target of shape {list(target.shape)}; pass (N, D) with (N,), or (D,) with ()"
        )
    a, b = doubled(input1), doubled(input2)
    first, second = (((x * x).sum(-1) + 1e-12).sqrt() for x in (a, b))
    cosine = (a * b).sum(-1) / first / second
    apart = (cosine - margin).clamp_min(0).where(target == -1, 0)
    loss = reduced((1 - cosine).where(target == 1, apart), reduction)
    return in_precision_of(loss, input1, input2)


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """`max(d(anchor, positive) - d(anchor, negative) + margin, 0)`.

    `d` defaults to `pairwise_distance`. With `swap`, the negative is measured from the nearer of
    the anchor and the positive.
    """
    op = "triplet_margin_loss"
    reduction = chosen_reduction(op, None, None, reduction)
    _check_same_ndim(op, anchor, positive, negative)
    if not margin > 0:
        raise ValueError(f"{op}: margin is {margin}; pass one greater than 0")
    distance = pairwise_distance if distance_function is None else distance_function
    near, far = distance(anchor, positive), distance(anchor, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    return reduced((margin + near - far).clamp_min(0), reduction)


@deferrable
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_with_distance_loss`, with `pairwise_distance` in the p-norm."""
    if autocasting:
        anchor, positive, negative = in_float32(anchor, positive, negative)
    loss = triplet_margin_with_distance_loss(
        *map(doubled, (anchor, positive, negative)),
        distance_function=functools.partial(pairwise_distance, p=p, eps=eps),
        margin=margin,
        swap=swap,
        reduction=chosen_reduction("triplet_margin_loss", size_average, reduce, reduction),
    )
    return in_precision_of(loss, anchor, positive, negative)


def _as_rows(op: str, input: Tensor, target: Tensor) -> Tensor:
    """Scores as (sample, class) in double precision, for a target of class indices."""
    shape = layout_of(op, input).shape
    layout_of(op, target)
    if (
        len(shape) > 2
        or shape[-1:] == (0,)
        or not input._dtype.is_floating_point
        or target._dtype is not dtypes.int64
    ):
        raise RuntimeError(
            f"{op}: got {input._dtype} of shape {list(shape)} and a target of {target._dtype}; "
            "pass real floating-point scores ([N,] C) and int64 labels"
        )
    return doubled(input).view((1,) * (2 - len(shape)) + shape)


@deferrable
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The sum of `max(margin - x[label] + x[i], 0) ** p` over the other classes `i`, divided by C.

    `weight` scales each sample by that of its label.
    """
    if autocasting:
        input, target, weight = in_float32(input, target, weight)
    op = "multi_margin_loss"
    reduction = chosen_reduction(op, size_average, reduce, reduction)
    if p not in (1, 2):
        raise ValueError(f"{op}: p is {p}; pass 1 or 2")
    scores = _as_rows(op, input, target)
    samples, classes = scores._layout.shape
    if target._layout.ndim > 1 or target._layout.size != samples:
        raise RuntimeError(
            f"{op}: the target has shape {list(target.shape)}; pass {samples} labels"
        )
    if weight is not None and (layout_of(op, weight).ndim > 1 or weight._layout.size != classes):
        raise RuntimeError(f"{op}: weight has shape {list(weight.shape)}; pass [{classes}]")
    labels = target.view(samples, 1)
    shortfalls = (margin - scores.gather(1, labels) + scores).relu()
    is_label = labels == arange(classes, device=labels.device)
    losses = (shortfalls**p).masked_fill(is_label, 0).mean(1)
    if weight is not None:
        losses = losses * weight.view(classes)[labels[:, 0]]
    loss = reduced(losses.view(target.shape if input._layout.ndim < 2 else samples), reduction)
    return in_precision_of(loss, input, weight)


def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The sum of `max(1 - x[label] + x[i], 0)` over labels and other classes `i`, divided by C.

    Each row of the target lists its labels, up to the first -1.
    """
    if autocasting:
        input, target = in_float32(input, target)
    op = "multilabel_margin_loss"
    reduction = chosen_reduction(op, size_average, reduce, reduction)
    scores = _as_rows(op, input, target)
    if target._layout.size != scores._layout.size or target.shape[:-1] != input.shape[:-1]:
        raise RuntimeError(
            f"{op}: the target has shape {list(target.shape)}; pass {list(input.shape)}"
        )
    classes = scores._layout.shape[1]
    message = f"{op}: label {{}} is out of range; pass one in [0, {classes - 1}], or -1"
    labels = WITHIN(
        target.view(scores.shape), low=-1, high=classes - 1, error=RuntimeError, message=message
    )
    listed = ((labels < 0).cumsum(1) == 0)[..., None]
    is_label = labels[..., None] == arange(classes, device=labels.device)
    others = ~(is_label & listed).any(1, keepdim=True)
    shortfalls = (1 - scores.gather(1, labels.clamp_min(0))[..., None] + scores[:, None]).relu()
    losses = shortfalls.where(listed & others, 0).sum((1, 2)) / classes
    return in_precision_of(reduced(losses.view(input.shape[:-1]), reduction), input)
