"""One call of a user's op, taken apart: its tensors are operands, and the rest one parameter."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autobit.core import trees
from autobit.core.layout import Array, Layout, Shape
from autobit.tensor import Tensor

Forms = tuple[tuple[Shape, np.dtype[Any]], ...]


def bind(
    op: str, signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> inspect.BoundArguments:
    """An argument for each parameter, the defaults included."""
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{op}: {error}; call it as {op}{signature}") from None
    bound.apply_defaults()
    return bound


@dataclass(slots=True)
class Slot:
    """Where the operand at `position` was: in which parameter, and as which of its leaves."""

    parameter: str
    leaf: int
    shape: Shape
    position: int


class Call:
    """The arguments with a `Slot` for each tensor, so that the tape keeps only what rules need."""

    __slots__ = ("_forms", "arguments", "op", "results", "signature", "slots")

    def __init__(self, op: str, signature: inspect.Signature) -> None:
        self.op, self.signature = op, signature
        self.arguments: dict[str, Any] = {}
        self.slots: list[Slot] = []
        self.results: Forms = ()
        self._forms: dict[Forms, Forms] = {}

    def __repr__(self) -> str:
        return f"<call of {self.op}>"

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        """Take in the arguments, and return the tensors among them."""
        bound = bind(self.op, self.signature, args, kwargs)
        tensors: list[Tensor] = []
        for parameter, argument in bound.arguments.items():
            leaves = trees.leaves_of(argument)
            for n, leaf in enumerate(leaves):
                if isinstance(leaf, Tensor):
                    leaves[n] = Slot(parameter, n, leaf.shape, len(tensors))
                    self.slots.append(leaves[n])
                    tensors.append(leaf)
            self.arguments[parameter] = trees.refilled(argument, leaves)
        if not tensors:
            given = ", ".join(type(x).__name__ for x in (*args, *kwargs.values()))
            raise TypeError(
                f"{self.op}: expected a tensor among its arguments, got ({given}); "
                "convert one with autobit.as_tensor"
            )
        return tensors

    def argument(self, parameter: str, fill: Callable[[Slot], Any]) -> Any:
        """One argument, with what `fill` gives for each of its tensors."""
        return trees.mapped(lambda x: fill(x) if type(x) is Slot else x, self.arguments[parameter])

    def with_values(self, values: Sequence[Any]) -> inspect.BoundArguments:
        """All the arguments, with these in place of the tensors."""
        filled = trees.mapped(
            lambda x: values[x.position] if type(x) is Slot else x, self.arguments
        )
        return inspect.BoundArguments(self.signature, filled)

    def note_results(
        self, operands: Sequence[Array | Layout], results: Sequence[Array | Layout]
    ) -> bool:
        """Whether the results' shapes and dtypes are those of this call's earlier runs.

        A call runs again in each replay of `compile`, and for each example under `vmap`.
        """
        given, self.results = (
            tuple([(x.shape, x.dtype) for x in xs]) for xs in (operands, results)
        )
        return self._forms.setdefault(given, self.results) == self.results
