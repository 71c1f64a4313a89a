"""Losses that are a divergence or a negative log-likelihood."""

from __future__ import annotations

import math

from autobit.core.autocast import in_float32
from autobit.core.base import TensorBase
from autobit.core.deferring import deferrable
from autobit.core.events import warn
from autobit.core.modes import autocasting
from autobit.nn.functional.class_losses import SURPRISE
from autobit.nn.functional.loss_checks import WITHIN, check_real
from autobit.nn.functional.loss_reduction import chosen_reduction, in_precision_of, reduced
from autobit.ops.pointwise.double_precision import doubled
from autobit.ops.pointwise.selection import WHERE
from autobit.tensor import Tensor

__all__ = ["gaussian_nll_loss", "kl_div", "poisson_nll_loss"]


@deferrable
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`, for log-probabilities `input`.

    The reduction "batchmean" gives the Kullback-Leibler divergence of a sample, on average. With
    `log_target` the target holds log-probabilities too.
    """
    if autocasting:
        input, target = in_float32(input, target)
    op = "kl_div"
    per_sample = reduction == "batchmean" and size_average is None and reduce is None
    reduction = chosen_reduction(op, size_average, reduce, "sum" if per_sample else reduction)
    check_real(op, input, target)
    if reduction == "mean":
        message = f"{op}: reduction 'mean' divides by the classes too; 'batchmean' does not"
        warn(message)
    x, y = doubled(input), doubled(target)
    if log_target:
        absent = y == -math.inf
        losses = y.exp() * (y.masked_fill(absent, 0) - WHERE(absent, 0, x))
    else:
        losses = y.xlogy(y) + SURPRISE(x, y)
    total = reduced(losses, reduction)
    total = total / input.shape[0] if per_sample and input._layout.ndim else total
    return in_precision_of(total, input, target)


@deferrable
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`rate - target * log(rate)`, where `input` is the rate's logarithm or the rate itself.

    `full` adds Stirling's approximation of `log(target!)`.
    """
    if autocasting:
        input, target = in_float32(input, target)
    op = "poisson_nll_loss"
    reduction = chosen_reduction(op, size_average, reduce, reduction)
    check_real(op, input, target)
    x, y = doubled(input), doubled(target)
    losses = x.exp() + SURPRISE(x, y) if log_input else x - y * (x + eps).log()
    if full:
        small = y <= 1
        counts = y.masked_fill(small, 1)
        stirling = counts * counts.log() - counts + 0.5 * (2 * math.pi * counts).log()
        losses = losses + stirling.masked_fill(small, 0)
    return in_precision_of(reduced(losses, reduction), input, target)


def _variances(op: str, input: Tensor, var: Tensor | float) -> Tensor:
    """`var`, checked and shaped to broadcast against the input."""
    shape = input._layout.shape
    variances = var if isinstance(var, TensorBase) else input.new_full((1,) * len(shape), var)
    check_real(op, variances)
    given = variances._layout.shape
    if given == shape[:-1] and shape:
        variances = variances[..., None]
    elif len(given) != len(shape) or any(have not in (1, n) for have, n in zip(given, shape)):
        raise ValueError(
            f"{op}: var is of incorrect size {list(given)}; pass one that broadcasts to "
            f"{list(shape)}, or that lacks its last dimension"
        )
    message = op + ": var has the negative entry {}; pass variances"
    return WITHIN(variances, low=0, high=math.inf, error=ValueError, message=message)


@deferrable
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """`(log(var) + (input - target) ** 2 / var) / 2`; `full` adds `log(2 * pi) / 2`.

    A variance below `eps` counts as `eps`, and still gets a gradient.
    """
    op = "gaussian_nll_loss"
    reduction = chosen_reduction(op, None, None, reduction)
    check_real(op, input, target)
    given = _variances(op, input, var)
    variances = doubled(given)
    variances = variances.detach().clamp_min(eps) + (variances - variances.detach())
    losses = 0.5 * (variances.log() + (doubled(input) - doubled(target)) ** 2 / variances)
    loss = reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)
    return in_precision_of(loss, input, target, given)
