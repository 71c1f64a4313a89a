"""The optimizers' updates, each one pass over a parameter."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autobit.codegen.expression import make_complex
from autobit.ops.pointwise import FLOATING, Pointwise
from autobit.ops.writes import compute
from autobit.tensor import Tensor


def _update(name: str, tensors: int, formula: Callable[..., Any]) -> Callable[..., Tensor]:
    """An in-place op on the first of some tensors, which real coefficients follow.

    The real and the imaginary parts of the tensors go through the formula separately.
    """

    def by_parts(*operands: Any) -> Any:
        if operands[0].dtype.kind != "c":
            return formula(*operands)
        values, coefficients = operands[:tensors], [x.real for x in operands[tensors:]]
        real = formula(*(x.real for x in values), *coefficients)
        return make_complex(real, formula(*(x.imag for x in values), *coefficients))

    op = Pointwise(name, by_parts, FLOATING)
    return lambda target, *others: compute(op, target, target, *others)


blend = _update("blend", 2, lambda x, y, keep, take: keep * x + take * y)
blend_square = _update("blend_square", 2, lambda x, y, keep, take: keep * x + take * (y * y))
keep_larger = _update("keep_larger", 2, np.maximum)
adam_step = _update(
    "adam_step",
    3,
    lambda x, mean, square, keep, rate, correction, eps: (
        keep * x - rate * (mean / (np.sqrt(square * correction) + eps))
    ),
)

UNBIASED = Pointwise("unbiased", lambda scale, beta, step: scale / (1 - beta**step), FLOATING)
