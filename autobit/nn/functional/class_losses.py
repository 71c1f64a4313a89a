"""Losses that score a distribution over classes, which lie along dimension 1 (0 for one sample)."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.autocast import in_float32
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.layout import Shape
from autobit.core.modes import autocasting
from autobit.core.shapes import as_int
from autobit.dispatch import FusedOp
from autobit.nn.functional.loss_reduction import (
    chosen_reduction,
    in_precision_of,
    reduced,
    weighted,
)
from autobit.ops.creation.ranges import ARANGE
from autobit.ops.indexing.primitives import INDEX, as_int64, with_ndim
from autobit.ops.layers.softmax import LOG_SOFTMAX
from autobit.ops.pointwise.double_precision import doubled
from autobit.ops.pointwise.kind import ANY, Pointwise, Typing
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.products.matmul import linear
from autobit.ops.reductions.sums import SUM, narrowed, widened
from autobit.ops.views.reshaping import VIEW
from autobit.tensor import Tensor

__all__ = ["cross_entropy", "linear_cross_entropy", "nll_loss"]

# Dividing each term keeps a total from overflowing on its way to a mean.
_LABEL_TERM = Pointwise(
    "label_loss", lambda kept, x, divisor: np.where(kept, -x, 0) / divisor, Typing(masks=1)
)
_LOGITS_GRAD: Pointwise = Pointwise(
    "cross_entropy_backward",
    lambda kept, hit, g, log_probs: np.where(kept, g * (np.exp(log_probs) - hit), 0),
    Typing(masks=2),
    None,
    None,
    lambda grad, kept, hit, log_probs: _LOGITS_GRAD(kept, hit, grad, log_probs),
    lambda grad, kept, g, log_probs: WHERE(kept, grad * g * log_probs.exp(), 0),
)
# A class that has no share in the target costs nothing, even if its log-probability is -inf.
SURPRISE = Pointwise(
    "cross_entropy_term",
    lambda log_probs, share: np.where(share == 0, 0, -log_probs * share),
    ANY,
    lambda share: -share,
    lambda log_probs: -log_probs,
)


def _class_dim(shape: Shape) -> int:
    return 1 if len(shape) > 1 else 0


def _along(dim: int, vector: Tensor, shape: Shape) -> Tensor:
    """A vector, shaped to run along one dimension of `shape`."""
    return with_ndim(vector, len(shape) - dim)


def _positions(dim: int, shape: Shape, labels: Tensor) -> Tensor:
    places = ARANGE(0, 1, count=shape[dim], dtype=dtypes.int64, device=labels._layout.device)
    return _along(dim, places, shape)


def _total(x: Tensor, dtype: dtypes.dtype) -> Tensor:
    return SUM(x, dims=tuple(range(x._layout.ndim)), keepdim=False, dtype=dtype)


def _label_loss(
    log_probs: Tensor, labels: Tensor, kept: Tensor, divisor: Any, *, blame: str
) -> Tensor:
    """Each kept label's negative log-probability; or, given a divisor, their total over it."""
    shape = log_probs._layout.shape
    classes = _class_dim(shape)
    places = [
        labels if dim == classes else _positions(dim, shape, labels) for dim in range(len(shape))
    ]
    chosen = INDEX(log_probs, *places, blame=blame, wraps=False)
    if divisor is None:
        return _LABEL_TERM(kept, chosen, 1)
    total = _total(_LABEL_TERM(kept, chosen, divisor), chosen._dtype)
    return total if chosen._layout.size else total / divisor


def _hits(labels: Tensor, shape: Shape) -> Tensor:
    return labels == _positions(_class_dim(shape), shape, labels)


def _log_probs_grad(
    grad: Tensor, log_probs_shape: Shape, labels: Tensor, kept: Tensor, divisor: Any
) -> Tensor:
    each = WHERE(kept, -(grad if divisor is None else grad / divisor), 0)
    return WHERE(_hits(labels, log_probs_shape), each, 0)


def _logits_grad(
    grad: Tensor, log_probs: Tensor, labels: Tensor, kept: Tensor, divisor: Any
) -> Tensor:
    each = grad if divisor is None else grad / divisor
    return _LOGITS_GRAD(kept, _hits(labels, log_probs._layout.shape), each, log_probs)


NLL_LOSS = FusedOp("nll_loss", _label_loss, [_log_probs_grad, None, None, None])
# The gradient goes straight to the logits, in one pass. `log_probs` must be their log-softmax with
# its history, through which the second derivative runs.
CROSS_ENTROPY = FusedOp(
    "cross_entropy",
    lambda logits, *operands, blame: _label_loss(*operands, blame=blame),
    [_logits_grad, None, None, None, None],
    operands=("logits", "log_probs", "labels", "kept", "divisor"),
)


def _check_scores(op: str, input: Tensor, weight: Tensor | None) -> None:
    shape = layout_of(op, input).shape
    if not input._dtype.is_floating_point:
        raise NotImplementedError(
            f"{op}: the input is {input._dtype}; pass real floating-point scores, "
            "such as .float() of integers or .abs() of complex values"
        )
    if not shape:
        raise (ValueError if op == "nll_loss" else IndexError)(
            f"{op}: the input has no dimensions; pass shape [C], [N, C] or [N, C, ...]"
        )
    wanted = (shape[_class_dim(shape)],)
    if weight is not None and (layout_of(op, weight).shape != wanted or weight.is_complex()):
        raise RuntimeError(
            f"{op}: weight is {weight._dtype} of shape {list(weight.shape)}; "
            f"pass one real value for each of the {wanted[0]} classes"
        )


def _as_labels(op: str, target: Tensor, shape: Shape) -> Tensor:
    """Class indices, checked against the input's shape and given a class dimension of size 1."""
    given, dim = target._layout.shape, _class_dim(shape)
    wanted = shape[:dim] + shape[dim + 1 :]
    if given != wanted:
        other_batch = given[:1] != wanted[:1] if dim else len(given) == 1 and given != (1,)
        raise (ValueError if other_batch else RuntimeError)(
            f"{op}: an input of shape {list(shape)} needs class indices of shape {list(wanted)}, "
            f"got {list(given)}; the batch_size comes first and the classes second"
        )
    if target._dtype is not dtypes.int64 and target._dtype is not dtypes.uint8:
        raise RuntimeError(f"{op}: the labels are {target._dtype}; convert them with .long()")
    return VIEW(as_int64(target), shape=shape[:dim] + (1,) + shape[dim + 1 :])


def _kept_labels(labels: Tensor, *, ignored: int, dtype: dtypes.dtype) -> tuple[Tensor, ...]:
    kept = labels != ignored
    return WHERE(kept, labels, 0), kept, _total(kept, dtype)


# The labels with 0 for each that is ignored, which they are not, and how many are not.
_KEPT_LABELS = FusedOp("kept_labels", _kept_labels, ())


def _loss_of_labels(
    op: FusedOp,
    scores: tuple[Tensor, ...],
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    smoothing: float = 0.0,
) -> Tensor:
    """`scores` are the leading operands of `op`, of which the last is the log-probabilities."""
    log_probs = scores[-1]
    shape, dtype = log_probs._layout.shape, log_probs._dtype
    labels, ignored = (
        _as_labels(op.name, target, shape),
        as_int(op.name, "ignore_index", ignore_index),
    )
    labels, kept, count = _KEPT_LABELS.results(labels, ignored=ignored, dtype=dtype)
    if weight is None and not smoothing and reduction != "none":
        divisor = count if reduction == "mean" else 1
        return op(*scores, labels, kept, divisor, blame=op.name)

    dim, losses, shares = _class_dim(shape), op(*scores, labels, kept, None, blame=op.name), kept
    if weight is not None:
        weight = doubled(weight.to(dtype))
        shares = WHERE(kept, INDEX(weight, labels, blame=op.name, wraps=False), 0)
        losses = SURPRISE(-losses, shares)
    if smoothing:
        each = smoothing / max(shape[dim], 1)
        spread = SURPRISE(log_probs, each if weight is None else _along(dim, weight * each, shape))
        uniform = WHERE(kept, spread.sum(dim, keepdim=True), 0)
        losses = uniform if smoothing == 1 else uniform.add(losses, alpha=1 - smoothing)
    return reduced(losses.squeeze(dim), reduction, shares).to(dtype)


def _loss_of_probabilities(
    log_probs: Tensor, target: Tensor, weight: Tensor | None, reduction: str, smoothing: float
) -> Tensor:
    shape = log_probs._layout.shape
    dim = _class_dim(shape)
    if smoothing:
        target = target * (1 - smoothing) + smoothing / max(shape[dim], 1)
    shares = weighted(target, None if weight is None else _along(dim, weight, shape))
    loss = reduced(SURPRISE(log_probs, shares).sum(dim), reduction)
    return in_precision_of(loss, log_probs, target, weight)


@deferrable
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negative of the log-probability that `input` gives each class index in `target`.

    `weight` has a factor for each class. A label equal to `ignore_index` costs nothing. The mean
    divides by the total weight of the other labels.
    """
    if autocasting:
        input, target, weight = in_float32(input, target, weight)
    reduction = chosen_reduction("nll_loss", size_average, reduce, reduction)
    _check_scores("nll_loss", input, weight)
    layout_of("nll_loss", target)
    loss = _loss_of_labels(NLL_LOSS, (widened(input),), target, weight, ignore_index, reduction)
    return narrowed(loss, input)


@deferrable
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss` of the log-softmax of the logits `input`.

    `target` holds class indices, or else class probabilities in the shape of `input`.
    `label_smoothing` is the share of the target that is spread evenly over all classes.
    """
    if autocasting:
        input, target, weight = in_float32(input, target, weight)
    op = "cross_entropy"
    reduction = chosen_reduction(op, size_average, reduce, reduction)
    _check_scores(op, input, weight)
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"{op}: label_smoothing is {label_smoothing}; pass one between 0 and 1")
    logits, shape = widened(input), input._layout.shape
    log_probs = LOG_SOFTMAX(logits, dims=(_class_dim(shape),))
    if layout_of(op, target).shape != shape:
        settings = weight, ignore_index, reduction, label_smoothing
        loss = _loss_of_labels(CROSS_ENTROPY, (logits, log_probs), target, *settings)
        return narrowed(loss, input)
    if not target._dtype.is_floating_point:
        raise RuntimeError(
            f"{op}: a target in the input's shape {list(shape)} holds class probabilities, but it "
            f"is {target._dtype}; convert it with .float(), or pass class indices"
        )
    if ignore_index >= 0:
        raise RuntimeError(
            f"{op}: ignore_index={ignore_index} has no meaning for probabilities; leave it out"
        )
    loss = _loss_of_probabilities(log_probs, widened(target), weight, reduction, label_smoothing)
    return narrowed(loss, input) if target._dtype is input._dtype else loss


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: object = None,
) -> Tensor:
    """`cross_entropy` of `linear(input, linear_weight, linear_bias)`.

    A weight of (C, ..., features) gives logits of (N, C, ...). `options` only trade memory for
    time in PyTorch; here all logits are computed at once.
    """
    op = "linear_cross_entropy"
    given, table = layout_of(op, input).shape, layout_of(op, linear_weight).shape
    biases = table[:-1] if linear_bias is None else layout_of(op, linear_bias).shape
    ranks_fit = (len(given) == 2 and len(table) >= 2) or (len(given), len(table)) == (1, 2)
    if not ranks_fit or given[-1] != table[-1] or biases != table[:-1]:
        raise RuntimeError(
            f"{op}: input, linear_weight and linear_bias have shapes {list(given)}, {list(table)} "
            f"and {list(biases)}; pass [N, F], [C, ..., F] and [C, ...], or [F], [C, F] and [C]"
        )
    if ignore_index is not None and layout_of(op, target).kind == "f":
        raise RuntimeError(f"{op}: ignore_index has no meaning for probabilities; leave it out")
    bias = None if linear_bias is None else linear_bias.flatten()
    logits = linear(input, linear_weight.flatten(0, -2), bias).unflatten(-1, table[:-1])
    ignored = -100 if ignore_index is None else ignore_index
    return cross_entropy(logits, target, weight, None, ignored, None, reduction, label_smoothing)
