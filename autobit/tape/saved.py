"""The checks on tensors that a node keeps for its backward."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

from autobit.core.base import TensorBase, alias
from autobit.core.dtypes import FLOATING
from autobit.tape.nodes import Node, Output

if TYPE_CHECKING:
    from autobit.tensor import Tensor


def freed_error(node: Node) -> RuntimeError:
    return RuntimeError(
        f"{node.name()}: trying to backward through the graph a second time, but its saved tensors "
        "were freed by the first; pass retain_graph=True to the earlier backward or grad call"
    )


def overwritten_error(node: Node, tensor: TensorBase, version: int) -> RuntimeError:
    return RuntimeError(
        f"{node.name()}: a saved {tensor._dtype} tensor of shape {list(tensor._layout.shape)} has "
        f"been modified by an inplace operation: it is at version {tensor._storage.version}, "
        f"expected version {version}; clone it before the write, or use the out-of-place op"
    )


class Outputs:
    """Connects the several results of one node to it, and later their saved aliases too."""

    __slots__ = ("_nodes",)

    def __init__(self, source: Node, results: Sequence[Tensor | None]) -> None:
        self._nodes: list[weakref.ref[Node] | None] = []
        for position, result in enumerate(results):
            if result is None or result._dtype._category < FLOATING:
                self._nodes.append(None)
            else:
                result._node = Output(source, position, len(results), result)
                self._nodes.append(weakref.ref(result._node))

    def node_at(self, position: int) -> Node | None:
        """That of a result, while anything holds it."""
        reference = self._nodes[position] if 0 <= position < len(self._nodes) else None
        return None if reference is None else reference()

    def reconnect(self, source: Node, position: int, saved: Tensor) -> Tensor:
        """A saved result with its history again, for a backward that is itself recorded."""
        reference, tensor = self._nodes[position], alias(saved)
        if reference is not None:
            tensor._node = reference() or Output(source, position, len(self._nodes), saved)
        return tensor
