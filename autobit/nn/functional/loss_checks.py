"""The checks that several losses make of their operands."""

from __future__ import annotations

from autobit.core.base import layout_of
from autobit.core.events import warn
from autobit.core.layout import Array
from autobit.core.shapes import broadcast
from autobit.dispatch import Op
from autobit.ops.shape_rules import same_order
from autobit.targets.numpy.pointwise import resolved
from autobit.tensor import Tensor


def _within(x: Array, *, low: float, high: float, error: type[Exception], message: str) -> Array:
    outside = x[(x < low) | (x > high)]
    if outside.size:
        raise error(message.format(outside[0]))
    return x.copy() if x.flags.c_contiguous else resolved(x, 0)


# A copy of values that lie in a range. A loss computes from it, so a replay cannot skip the check.
WITHIN = Op(
    "within_range",
    _within,
    [lambda grad: grad],
    shape=same_order,
    core_dims=0,
    lowering="checks.within_range",
)


def check_sizes(op: str, input: Tensor, target: Tensor, weight: Tensor | None = None) -> None:
    """Warn if the input and the target differ in shape. A weight must have their common one."""
    shape, wanted = layout_of(op, input).shape, layout_of(op, target).shape
    if shape != wanted:
        warn(
            f"{op}: using a target size {list(wanted)} that is different to the input size "
            f"{list(shape)}; they are broadcast, which is rarely meant, so give them one shape"
        )
        shape = broadcast(op, (shape, wanted))
    if weight is not None and layout_of(op, weight).shape != shape:
        raise ValueError(f"{op}: weight has shape {list(weight.shape)}; pass {list(shape)}")


def check_real(op: str, *operands: Tensor) -> None:
    for operand in operands:
        if layout_of(op, operand).kind == "c":
            raise RuntimeError(f"{op}: got {operand._dtype}; pass real tensors, such as .abs()")


def check_binary(op: str, input: Tensor, target: Tensor, **factors: Tensor | None) -> None:
    """Real floating-point operands of one shape, and factors that broadcast to it."""
    shape = layout_of(op, input).shape
    if layout_of(op, target).shape != shape:
        raise ValueError(
            f"{op}: target size {list(target.shape)} must be the same as input size {list(shape)}"
        )
    if not (input._dtype.is_floating_point and target._dtype.is_floating_point):
        raise NotImplementedError(
            f"{op}: got {input._dtype} and {target._dtype}; pass real floating-point tensors"
        )
    for name, factor in factors.items():
        if factor is not None and broadcast(op, (shape, layout_of(op, factor).shape)) != shape:
            raise RuntimeError(
                f"{op}: {name} has shape {list(factor.shape)}; "
                f"pass one that broadcasts to {list(shape)}"
            )
