"""How an op turns its operands' tangents into its result's, by its traits.

No rule is written for a single op. A linear op is its own derivative, one that is linear in each
operand follows the product rule, and a pointwise one reuses its partial derivatives.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from autobit.dispatch import Op, Operands, Params
from autobit.fallbacks.transposed_jvp import Tangents, fitted, transposed
from autobit.ops.pointwise.kind import Pointwise
from autobit.tensor import Tensor


def _total(terms: Sequence[Tensor | None]) -> Tensor | None:
    found = [term for term in terms if term is not None]
    return functools.reduce(operator.add, found) if found else None


def _zero(x: Any) -> Any:
    return fitted(x.new_zeros(()), x) if isinstance(x, Tensor) else 0.0


def _pointwise(op: Pointwise, operands: Operands, result: Tensor, tangents: Tangents) -> Any:
    """A diagonal Jacobian's adjoint is its conjugate, if the op is real or holomorphic."""
    assert op.derivative is not None
    terms = []
    for n, tangent in enumerate(tangents):
        if tangent is not None:
            needs = [other == n for other in range(len(operands))]
            grad = fitted(tangent, result).conj()
            term = op.derivative.adjoints(grad, operands, {}, result, needs)[n]
            terms.append(None if term is None else term.conj())
    return _total(terms)


def _has_plain_partials(op: Op, operands: Operands, result: Any, tangents: Tangents) -> bool:
    if not isinstance(op, Pointwise):
        return False
    if not any(isinstance(x, Tensor) and x.is_complex() for x in (*operands, result)):
        return True
    return result.is_complex() and all(t is None or h for t, h in zip(tangents, op.holomorphic))


def pushed_forward(
    op: Op, operands: Operands, params: Params, result: Any, tangents: Tangents
) -> Any:
    """The tangent of a result, or a tuple of them. None stands for zero."""
    if op.linear == "first":
        return (op.of_any_layout or op)(tangents[0], *operands[1:], **params)
    if op.linear == "jointly":
        return op(*[_zero(x) if t is None else t for x, t in zip(operands, tangents)], **params)
    if op.linear == "each":
        given = [(n, t) for n, t in enumerate(tangents) if t is not None]
        return _total([op(*operands[:n], t, *operands[n + 1 :], **params) for n, t in given])
    if _has_plain_partials(op, operands, result, tangents):
        return _pointwise(op, operands, result, tangents)  # type: ignore[arg-type]
    return transposed(op, operands, params, result, tangents)
