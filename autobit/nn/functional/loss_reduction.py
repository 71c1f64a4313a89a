"""The `reduction` argument that every loss takes."""

from __future__ import annotations

from autobit.core.events import warn
from autobit.core.promotion import common_dtype
from autobit.nn._reduction import REDUCTIONS, legacy_get_string
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.tensor import Tensor


def chosen_reduction(
    op: str, size_average: bool | None, reduce: bool | None, reduction: str
) -> str:
    """`reduction`, checked; or what the two deprecated flags stand for, if either is given."""
    if size_average is not None or reduce is not None:
        reduction = legacy_get_string(size_average, reduce, emit_warning=False)
        message = f"{op}: size_average and reduce are deprecated; pass reduction={reduction!r}"
        warn(message)
    if reduction not in REDUCTIONS:
        raise ValueError(f"{op}: reduction is {reduction!r}; pass 'mean', 'sum' or 'none'")
    return reduction


def reduced(losses: Tensor, reduction: str, weights: Tensor | None = None) -> Tensor:
    """Reduce losses that are weighted already. A mean divides by the total of `weights`, if any."""
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if weights is None or not losses._layout.size:
        return losses.mean()
    return (losses / doubled(weights).sum()).sum()


def weighted(losses: Tensor, weight: Tensor | None) -> Tensor:
    """The product, in double precision, since it may not fit where its mean does."""
    return losses if weight is None else doubled(losses) * doubled(weight)


def in_precision_of(loss: Tensor, *operands: Tensor | None) -> Tensor:
    """A loss that was computed from wider copies of its operands, rounded to their precision."""
    for operand in operands:
        if operand is not None and operand._dtype is not loss._dtype:
            return rounded_to(loss, common_dtype("loss", [x for x in operands if x is not None]))
    return loss
