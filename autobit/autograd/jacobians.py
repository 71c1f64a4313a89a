"""A function at a point, differentiated both by its backward pass and by finite differences.

Directions and gradients are NumPy arrays here, so that the verdict does not rest on the ops under
test. A complex element counts as two real coordinates, in which a gradient is plainly `J.T @ v`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from autobit.core.base import wrap
from autobit.core.dtypes import is_inexact
from autobit.core.layout import Array
from autobit.dispatch import read
from autobit.kernels.pointwise import shown
from autobit.tape.backward import grad
from autobit.tensor import Tensor


def as_tuple(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, (tuple, list)) else (given,)


def requiring_grad(values: Sequence[Any]) -> dict[int, Tensor]:
    """The tensors among `values` that require grad, by position."""
    return {n: x for n, x in enumerate(values) if isinstance(x, Tensor) and x.requires_grad}


def coordinate_count(tensor: Tensor) -> int:
    return tensor.numel() * (2 if tensor.is_complex() else 1)


def coordinates(tensor: Tensor) -> Array:
    """A copy of the shown values, as a float64 vector."""
    wide = complex if tensor.is_complex() else float
    return read(tensor, "gradcheck").astype(wide, order="C").reshape(-1).view(float)


def from_coordinates(vector: Array, like: Tensor) -> Array:
    """The inverse of `coordinates`, in the shape and dtype of `like`."""
    values = vector.view(complex) if like.is_complex() else vector
    return values.reshape(like.shape).astype(like._array.dtype)


def name_coordinate(tensor: Tensor, coordinate: int) -> str:
    """A coordinate as Python would select it, such as `[1, 0].imag`."""
    element, part = divmod(coordinate, 2) if tensor.is_complex() else (coordinate, 2)
    index = [int(n) for n in np.unravel_index(element, tensor.shape)]
    return f"{index or ''}{('.real', '.imag', '')[part]}"


def unit_vectors(count: int) -> Iterator[Array]:
    for position in range(count):
        yield np.eye(1, count, position)[0]


@contextmanager
def moved(tensor: Tensor, step: Array) -> Iterator[None]:
    """Shift a tensor in its own memory, so that a closure sees it too and the tape does not."""
    stored, original = tensor._array, tensor._array.copy()
    try:
        stored += shown(from_coordinates(step, tensor), tensor._bits)
        yield
    finally:
        stored[...] = original


class Linearization:
    """`function(*arguments)`, with its `inputs` and `outputs` that take part, by position.

    A floating-point output that does not require grad claims to be constant. That claim is put to
    the test with `include_detached`, or when no output requires grad.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        eps: float,
        include_detached: bool = False,
    ) -> None:
        self.function, self.arguments, self.eps = function, arguments, eps
        self.inputs = requiring_grad(arguments)
        results = as_tuple(function(*arguments))
        self.outputs = requiring_grad(results)
        if include_detached or not self.outputs:
            tensors = {n: x for n, x in enumerate(results) if isinstance(x, Tensor)}
            self.outputs = {n: x for n, x in tensors.items() if is_inexact(x.dtype)}

    def gradients(self, seeds: dict[int, Array]) -> dict[int, Tensor | None]:
        """Run backward from these outputs. The gradients of the others are undefined."""
        pairs = [(self.outputs[n], v) for n, v in seeds.items() if self.outputs[n].requires_grad]
        if not pairs:
            return dict.fromkeys(self.inputs)
        found = grad(
            [output for output, _ in pairs],
            list(self.inputs.values()),
            [wrap(from_coordinates(vector, output)) for output, vector in pairs],
            retain_graph=True,
            allow_unused=True,
        )
        return dict(zip(self.inputs, found))

    def backward(self, seeds: dict[int, Array]) -> dict[int, Array]:
        """`J.T @ seeds` for each input, as the backward pass has it."""
        return {
            n: np.zeros(coordinate_count(self.inputs[n])) if found is None else coordinates(found)
            for n, found in self.gradients(seeds).items()
        }

    def difference(self, position: int, direction: Array) -> dict[int, Array]:
        """`J @ direction` for each output, as a central difference has it."""
        sides = []
        for step in self.eps, -self.eps:
            with moved(self.inputs[position], step * direction):
                results = as_tuple(self.function(*self.arguments))
                sides.append({n: coordinates(results[n]) for n in self.outputs})
        with np.errstate(all="ignore"):
            return {n: (sides[0][n] - sides[1][n]) / (2 * self.eps) for n in self.outputs}

    def analytical(self) -> dict[tuple[int, int], Array]:
        """The Jacobian of each (output, input), from a backward pass for each row."""
        blocks = self._empty_blocks()
        for out, output in self.outputs.items():
            for row, seed in enumerate(unit_vectors(coordinate_count(output))):
                for position, found in self.backward({out: seed}).items():
                    blocks[out, position][row] = found
        return blocks

    def numerical(self) -> dict[tuple[int, int], Array]:
        """The Jacobian of each (output, input), from a difference for each column."""
        blocks = self._empty_blocks()
        for position, tensor in self.inputs.items():
            for column, direction in enumerate(unit_vectors(coordinate_count(tensor))):
                for out, found in self.difference(position, direction).items():
                    blocks[out, position][:, column] = found
        return blocks

    def _empty_blocks(self) -> dict[tuple[int, int], Array]:
        return {
            (out, position): np.empty((coordinate_count(output), coordinate_count(tensor)))
            for out, output in self.outputs.items()
            for position, tensor in self.inputs.items()
        }
