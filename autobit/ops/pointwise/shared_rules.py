"""Backward formulas that hot pointwise ops share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.ops.pointwise.kind import FLOATING, Pointwise, Typing, conjugate
from autobit.targets.numpy.pointwise import Formula

if TYPE_CHECKING:
    from autobit.tensor import Tensor


def fused_backward(
    name: str, slope: Formula, curvature: Callable[..., Any], typing: Typing = FLOATING
) -> Pointwise:
    """The op `g * conj(slope(x))`, in one pass, where `x` is an op's operand or its result.

    `slope` is a NumPy formula, real on the real axis and without branch cuts. `curvature` is its
    derivative, in tensor ops.
    """

    def formula(g: Any, x: Any) -> Any:
        return g * (np.conjugate(slope(x)) if x.dtype.kind == "c" else slope(x))

    op: Pointwise = Pointwise(
        f"{name}_backward",
        formula,
        typing,
        lambda grad, x: op(grad, x.conj()),
        lambda grad, g, x: grad.conj() * g * conjugate(curvature(x)),
    )
    return op


def flat(grad: Tensor) -> Tensor:
    """The rule of a piecewise constant function. Unlike no rule, it keeps the operand reachable."""
    return grad.new_zeros(grad.shape)
