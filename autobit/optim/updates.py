"""What the optimizers' updates share. Each is one pass over a parameter."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from autobit.core.modes import current, intercepted
from autobit.ir.scalar.expression import make_complex
from autobit.ops.copies.writes import compute
from autobit.ops.pointwise.kind import FLOATING, Pointwise
from autobit.optim.recorded import recorded, recorded_by_parts
from autobit.tensor import Tensor

Result = TypeVar("Result")

_STEPS = 4096  # a training run is long, so even the update of a small parameter is compiled


def update(name: str, tensors: int, formula: Callable[..., Any]) -> Callable[..., Tensor]:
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
    op.repeats = _STEPS

    def write(*operands: Any) -> Tensor:
        if current.recording:
            operands[0].copy_(recorded_by_parts(formula, tensors, operands))
        elif intercepted or not op.write_as_before(operands[0], operands):
            compute(op, operands[0], *operands)
        return operands[0]

    return write


def coefficient(name: str, formula: Callable[..., Any]) -> Callable[..., Tensor]:
    """An op on 0-dim tensors, such as a count of steps."""
    op = Pointwise(name, formula, FLOATING)
    return lambda *operands: recorded(formula, operands) if current.recording else op(*operands)


blend = update("blend", 2, lambda x, y, keep, take: keep * x + take * y)
blend_square = update("blend_square", 2, lambda x, y, keep, take: keep * x + take * (y * y))
count_step = update("count_step", 1, lambda count: count + 1)

UNBIASED = coefficient("unbiased", lambda scale, beta, step: scale / (1 - beta**step))


def once_for_each_count(function: Callable[[Tensor], Result]) -> Callable[[Tensor], Result]:
    """A function of a step count, which the parameters of a group nearly always share."""
    known: dict[float, Result] = {}

    def of_count(step: Tensor) -> Result:
        if current.interceptors:
            # A replay may meet other counts.
            return function(step)
        if (count := step.item()) not in known:
            known[count] = function(step)
        return known[count]

    return of_count


def signed_gradient(param: Any, group: dict[str, Any]) -> Tensor:
    """The gradient to descend, with `maximize` applied. Only read it."""
    grad: Tensor = param._grad
    return grad.neg_view() if group["maximize"] else grad


def gradient(param: Any, group: dict[str, Any], decay: Tensor) -> Tensor:
    """The same, with weight decay too."""
    grad = signed_gradient(param, group)
    if group["weight_decay"] and not group.get("decoupled_weight_decay"):
        return blend(grad.clone(), param, 1.0, decay)
    return grad
