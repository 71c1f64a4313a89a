"""The history of results whose tape the function has used up, as with a step's `loss`."""

from __future__ import annotations

import copy
from typing import NamedTuple

from autobit.tape.nodes import Grads, Node, Parents
from autobit.tape.views import node_of
from autobit.tensor import Tensor


class SpentNode(Node):
    """It raises what eager mode's backward pass would."""

    __slots__ = ("error",)

    def __init__(self, parents: Parents, output: Tensor, error: Exception) -> None:
        super().__init__(parents, output)
        self.error = error

    def backward(self, grad: Tensor, needs: Parents) -> Grads:
        raise copy.copy(self.error)

    def name(self) -> str:
        return "CompiledFunctionBackward"


class SpentResult(NamedTuple):
    place: int
    parents: list[int]  # positions among the nodes of the `SpentTape`
    error: Exception


class SpentTape(NamedTuple):
    """The nodes are those of the owners, and then one for each result, the oldest first."""

    owners: list[int]
    results: list[SpentResult]

    def attach(self, tensors: list[Tensor], owners: list[Tensor]) -> None:
        nodes = [*map(node_of, map(owners.__getitem__, self.owners))]
        for place, parents, error in self.results:
            result = tensors[place]
            result._node = SpentNode([*map(nodes.__getitem__, parents)], result, error)
            nodes.append(result._node)
