"""What an op does in forward mode if nothing is known of it but its backward rule.

That rule is linear in its gradient, so running backward through it gives its transpose.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from autobit.core import dtypes
from autobit.core.base import TensorBase
from autobit.core.modes import current, switched
from autobit.tape import engine
from autobit.tape.views import node_of

if TYPE_CHECKING:
    from autobit.dispatch import Op, Operands, Params
    from autobit.tensor import Tensor

Tangents = Sequence["Tensor | None"]


def is_inexact(x: object) -> bool:
    return isinstance(x, TensorBase) and dtypes.is_inexact(x._dtype)


def fitted(tangent: Tensor, like: Tensor) -> Tensor:
    """A tangent, broadcast and cast as its value was."""
    if tangent._dtype is not like._dtype:
        tangent = (tangent if like._dtype.is_complex else tangent.real).to(like._dtype)
    shape = like._layout.shape
    return tangent if tangent._layout.shape == shape else tangent.expand(shape)


def transposed(op: Op, operands: Operands, params: Params, result: Any, tangents: Tangents) -> Any:
    assert op.derivative is not None
    several = type(result) is tuple
    # A rule that is not linear in its seed, as written, would tie the tangent to the seed's leaf.
    given = (x for x in (*operands, *tangents) if isinstance(x, TensorBase))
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
