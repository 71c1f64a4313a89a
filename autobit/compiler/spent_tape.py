"""The history of results whose tape the function has used up, as with a step's `loss`."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import NamedTuple

from autobit.core.source import Source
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

    def write_attaching(self, source: Source, owner: Callable[[int], str]) -> None:
        """In a function that has the program's `tensors`."""
        add = source.lines.append
        for n, x in enumerate(map(owner, self.owners)):
            add(f"n{n} = {x}._node if {x}._base is None else {source.call(node_of, x)}")
        for n, (place, parents, error) in enumerate(self.results, len(self.owners)):
            nodes, result = "".join(f"n{x}, " for x in parents), f"tensors[{place}]"
            node = source.call(SpentNode, f"({nodes})", result, source.name(error))
            add(f"n{n} = {result}._node = {node}")
