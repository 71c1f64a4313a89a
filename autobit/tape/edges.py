"""Places on the tape that a backward pass can start or end at, without their tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autobit.core.base import wrap
from autobit.tape.engine import owner_of
from autobit.tape.nodes import Node

if TYPE_CHECKING:
    from autobit.tensor import Tensor


class GradientEdge(NamedTuple):
    """Result `output_nr` of the op of `node`. `grad` and `backward` take it for that tensor."""

    node: Node
    output_nr: int
    ownership_token: Any = None  # the tensor's own node, which may be one in front of `node`


def _receiver(op: str, edge: GradientEdge) -> Node:
    node, position, own = edge
    if not isinstance(node, Node):
        raise TypeError(f"{op}: the node of an edge is {node!r}; use get_gradient_edge")
    if isinstance(own, Node) and own.edge() == (node, position):
        return own
    if (outputs := getattr(node, "outputs", None)) is None and position == 0:
        return node
    if outputs is None or (found := outputs.node_at(position)) is None:
        raise RuntimeError(
            f"{op}: {node.name()} has no result {position} on the tape; use get_gradient_edge"
        )
    receiver: Node = found
    return receiver


def tensor_at(op: str, edge: GradientEdge) -> Tensor:
    """The tensor that keeps the edge's gradient, or else one with its node and no real values."""
    node = _receiver(op, edge)
    if (owner := owner_of(node)) is not None and owner._node is node:
        return owner
    tensor = wrap(np.broadcast_to(np.zeros((), node.dtype._numpy), node.shape))
    tensor._node = node
    return tensor
