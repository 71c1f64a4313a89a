"""How each family of ops turns its operands' tangents into its result's.

No rule is written for a single op. A linear op is its own derivative, a bilinear one follows the
product rule, a pointwise one reuses its partial derivatives, and for any other the backward rule,
which is linear in its gradient, is transposed by running backward through it.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from autobit.core import dtypes
from autobit.core.base import TensorBase
from autobit.core.modes import current, switched
from autobit.dispatch import Op, Operands, Params, ViewOp
from autobit.ops.copies.conversion import CONVERT, converted
from autobit.ops.copies.joining import CAT, STACK
from autobit.ops.indexing.primitives import INDEX
from autobit.ops.pointwise.arithmetic import ADD, SUB
from autobit.ops.pointwise.kind import Pointwise
from autobit.ops.products.convolution import CONV, CONV_INPUT, CONV_WEIGHT
from autobit.ops.products.matmul import MATMUL
from autobit.ops.reductions.scans import CUMSUM
from autobit.ops.reductions.sums import SUM
from autobit.ops.signal.fourier import C2C, C2R, R2C
from autobit.ops.views.bit_views import AS_COMPLEX, AS_REAL, COMPLEX
from autobit.ops.views.dimensions import EXPAND
from autobit.ops.views.reshaping import VIEW, reshaped
from autobit.ops.views.strided import WINDOW, laid_out
from autobit.tape import engine
from autobit.tape.views import node_of
from autobit.tensor import Tensor
from autobit.transforms.samples import ENTER, LEAVE

Tangents = Sequence[Tensor | None]

_LINEAR = {CONVERT, SUM, CUMSUM, CAT, STACK, C2C, R2C, C2R, ADD, SUB, COMPLEX}
_LINEAR_IN_FIRST = {INDEX, ENTER, LEAVE}
_BILINEAR = {MATMUL, CONV, CONV_INPUT, CONV_WEIGHT}


def is_inexact(x: object) -> bool:
    return isinstance(x, TensorBase) and dtypes.is_inexact(x._dtype)


def fitted(tangent: Tensor, like: Tensor) -> Tensor:
    """A tangent, broadcast and cast as its value was."""
    if tangent._dtype is not like._dtype:
        tangent = (tangent if like._dtype.is_complex else tangent.real).to(like._dtype)
    shape = like._layout.shape
    return tangent if tangent._layout.shape == shape else EXPAND(tangent, shape=shape)


def _total(terms: Sequence[Tensor | None]) -> Tensor | None:
    found = [term for term in terms if term is not None]
    return functools.reduce(operator.add, found) if found else None


def _zero(x: Any) -> Any:
    return fitted(x.new_zeros(()), x) if isinstance(x, Tensor) else 0.0


def _view(op: Op, tangent: Tensor, params: Params) -> Any:
    """The same view of a tangent, which need not have its value's strides and bits."""
    if op is VIEW:
        return reshaped(tangent, params["shape"])
    if op is WINDOW:
        tangent = laid_out(tangent, params["whole"])
    elif op in (AS_REAL, AS_COMPLEX):
        tangent = converted(tangent, tangent._dtype, None)
    return op(tangent, **params)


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


def _transposed(op: Op, operands: Operands, params: Params, result: Any, tangents: Tangents) -> Any:
    assert op.derivative is not None
    several = type(result) is tuple
    # A rule that is not linear in its seed, as written, would tie the tangent to the seed's leaf.
    given = (x for x in (*operands, *tangents) if isinstance(x, Tensor))
    create_graph = current.recording and any(map(node_of, given))
    with switched(grad_enabled=True, recording=True, listeners=()):
        seeds = [
            x.new_zeros(x.shape).requires_grad_() if is_inexact(x) else None
            for x in (result if several else (result,))
        ]
        needs = [tangent is not None for tangent in tangents]
        pulled = op.derivative.adjoints(
            seeds if several else seeds[0], operands, params, result, needs
        )
    # The engine sums over what was broadcast and drops an imaginary part, so this does the reverse.
    roots = [
        (node, fitted(tangent, grad))
        for tangent, grad in zip(tangents, pulled)
        if tangent is not None and grad is not None and (node := node_of(grad))
    ]
    ends = [None if seed is None else seed._node for seed in seeds]
    found = engine.gradients(roots, {end for end in ends if end}, create_graph, create_graph)
    pushed = [found.get(end) if end else None for end in ends]
    return tuple(pushed) if several else pushed[0]


def pushed_forward(
    op: Op, operands: Operands, params: Params, result: Any, tangents: Tangents
) -> Any:
    """The tangent of a result, or a tuple of them. None stands for zero."""
    if isinstance(op, ViewOp):
        assert tangents[0] is not None
        return _view(op, tangents[0], params)
    if op in _LINEAR_IN_FIRST:
        return op(tangents[0], *operands[1:], **params)
    if op in _LINEAR:
        return op(*[_zero(x) if t is None else t for x, t in zip(operands, tangents)], **params)
    if op in _BILINEAR:
        (a, b), (da, db) = operands, tangents
        left = None if da is None else op(da, b, **params)
        return _total([left, None if db is None else op(a, db, **params)])
    if _has_plain_partials(op, operands, result, tangents):
        return _pointwise(op, operands, result, tangents)  # type: ignore[arg-type]
    return _transposed(op, operands, params, result, tangents)
