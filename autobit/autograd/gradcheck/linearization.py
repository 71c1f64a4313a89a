"""A function at a point: its values nearby, and what its backward pass says of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np

from autobit.autograd.gradcheck.coordinates import (
    Key,
    Space,
    from_coordinates,
    random_weights,
)
from autobit.autograd.gradcheck.stand_ins import StandIns
from autobit.bits import is_conjugated, is_negated
from autobit.core.base import wrap
from autobit.core.dtypes import is_inexact
from autobit.core.layout import Array
from autobit.core.trees import leaves_of
from autobit.tape import engine
from autobit.tape.backward import grad
from autobit.tape.views import node_of
from autobit.tensor import Tensor

# `seed @ J[:, start : start + len(shift)] @ shift`, as a function of `start` and `shift`.
Pairing: TypeAlias = Callable[[int, Array], float]


class Derivative(Protocol):
    """The side under test. Rows are coordinates of the outputs, and columns of the inputs."""

    def entries(self, rows: Array, columns: Array) -> Array: ...

    def pairing(self, seed: Array) -> Pairing: ...


Derive: TypeAlias = Callable[["Linearization"], Derivative]


def inexact(values: Iterable[tuple[Key, Any]]) -> dict[Key, Tensor]:
    return {n: x for n, x in values if isinstance(x, Tensor) and is_inexact(x._dtype)}


def requiring_grad(values: Iterable[tuple[Key, Any]]) -> dict[Key, Tensor]:
    return {n: x for n, x in values if isinstance(x, Tensor) and x.requires_grad}


def input_name(key: Key) -> str:
    if isinstance(key, int):
        return f"input {key}"
    return key if key.startswith("grad_output ") else f"parameter {key}"


class Linearization:
    """`function()`, which reads the tensors among `arguments`. Those that require grad are inputs.

    A floating-point output that does not require grad claims to be constant. That claim is put to
    the test when no output requires grad, and always when the outputs `are_gradients`.
    """

    def __init__(
        self,
        function: Callable[[], Mapping[Key, Any]],
        arguments: Mapping[Key, Any],
        are_gradients: bool = False,
    ) -> None:
        self.function, self.are_gradients = function, are_gradients
        self.arguments = inexact(arguments.items())
        self.inputs = Space(requiring_grad(self.arguments.items()))
        self.scope, self.seed_bits = StandIns(), 0
        results = inexact(function().items())
        self.outputs = Space((not are_gradients and requiring_grad(results.items())) or results)
        self._settle(results)

    def _settle(self, results: Mapping[Key, Tensor]) -> None:
        """Keep the values, and the two ends of the tape."""
        self.center = self.outputs.vector(results)
        self._roots = {key: node_of(x) for key, x in self.outputs.tensors.items()}
        self._targets: list[Any] = [node_of(x) for x in self.inputs.tensors.values()]

    @classmethod
    def of(
        cls,
        function: Callable[..., Any],
        arguments: Sequence[Any],
        parameters: Iterable[tuple[str, Tensor]] = (),
    ) -> Linearization:
        named: dict[Key, Any] = dict([*enumerate(arguments), *parameters])

        def results() -> dict[Key, Any]:
            result = function(*arguments)
            if isinstance(result, Tensor):
                return {0: result}
            if result is None or isinstance(result, (float, complex, np.ndarray, np.inexact)):
                raise TypeError(
                    f"gradcheck: the function returned {type(result).__name__}, which has no "
                    "gradient; return a tensor, or a tuple of them"
                )
            return dict(enumerate(leaves_of(result)))

        return cls(results, named)

    def second_order(
        self, seeds: Sequence[Tensor] | None = None, with_gaps: bool = False
    ) -> Linearization:
        """The backward pass, as a function of the inputs and of a seed for each output."""
        keys = list(requiring_grad(self.outputs.tensors.items()))
        if seeds is None:
            seeds = [self._random_seed(key, with_gaps) for key in keys]

        def backward_pass() -> Mapping[Key, Any]:
            results = self.function()
            outputs, inputs = [results[key] for key in keys], self.inputs.tensors
            return grad(outputs, inputs, seeds, True, True, allow_unused=True) if keys else {}  # type: ignore[arg-type]

        named = {f"grad_output {n}": seed for n, seed in enumerate(seeds)}
        return Linearization(backward_pass, {**self.arguments, **named}, are_gradients=True)  # type: ignore[dict-item]

    def _random_seed(self, key: Key, with_gaps: bool) -> Tensor:
        weights = random_weights(1, self.outputs.size)
        array = from_coordinates(weights[self.outputs.spans[key]], self.outputs.tensors[key])._array
        return wrap(np.stack([array, array], -1)[..., 0] if with_gaps else array).requires_grad_()

    def _copy(self) -> Linearization:
        other = object.__new__(Linearization)
        vars(other).update(vars(self))
        return other

    def with_stand_ins(self, pairs: Iterable[tuple[Tensor, Tensor]]) -> Linearization:
        other = self._copy()
        other.scope = StandIns(pairs)
        with other.scope:
            results = self._results()
            other.outputs = Space({key: results[key] for key in self.outputs.tensors})
            other._settle(results)
        return other

    def with_seed_bits(self, bits: int) -> Linearization:
        other = self._copy()
        other.seed_bits = bits
        return other

    def output_name(self, key: Key) -> str:
        return f"the gradient of {input_name(key)}" if self.are_gradients else f"output {key}"

    @cached_property
    def point(self) -> Array:
        return self.inputs.vector(self.inputs.tensors)

    def _results(self) -> Mapping[Key, Any]:
        results = self.function()
        for key, output in self.outputs.tensors.items():
            found = results.get(key)
            if not isinstance(found, Tensor) or found._layout.shape != output._layout.shape:
                raise RuntimeError(
                    f"gradcheck: {self.output_name(key)} has shape {list(output.shape)} at the "
                    "given inputs, and not on every call near them; check at another point"
                )
        return results

    def values(self) -> Array:
        """The outputs of a new call, inside `scope`."""
        return self.outputs.vector(self._results())

    def nudged(self, column: int, step: float) -> tuple[Array, Array]:
        """The values with one coordinate a step up, and a step down.

        Tensors move in their own memory, so that a closure sees it too and the tape does not.
        """
        key = self.inputs.key_of(column)
        tensor, index = self.inputs.tensors[key], column - self.inputs.spans[key].start
        with self.scope:
            stored, step = tensor._array, -step if is_negated(tensor._bits) else step
            if tensor._dtype.is_complex:
                index, is_imaginary = divmod(index, 2)
                stored = stored.imag if is_imaginary else stored.real
                step = -step if is_imaginary and is_conjugated(tensor._bits) else step
            elements = stored.flat
            original = elements[index]
            try:
                elements[index] = float(original) + step
                above = self.values()
                elements[index] = float(original) - step
                return above, self.values()
            finally:
                elements[index] = original

    @contextmanager
    def moving(self, shifts: Mapping[Key, Array]) -> Iterator[Callable[[float], None]]:
        """A block with a function that puts these inputs a multiple of their shift away."""
        with self.scope:
            tensors = [self.inputs.tensors[key] for key in shifts]
            moves = [
                (x._array, x._array.copy(), from_coordinates(shift, x, x._bits)._array)
                for x, shift in zip(tensors, shifts.values())
            ]

            def put_back() -> None:
                for stored, original, _ in moves:
                    stored[...] = original

            def move(multiple: float) -> None:
                # Added, since two inputs may share their memory.
                put_back()
                for stored, _, shift in moves:
                    stored += multiple * shift

            try:
                yield move
            finally:
                put_back()

    def shifted(self, shifts: Mapping[Key, Array], multiples: Iterable[float]) -> list[Array]:
        found = []
        with self.moving(shifts) as move:
            for multiple in multiples:
                move(multiple)
                found.append(self.values())
        return found

    def again(self) -> Linearization:
        return Linearization(self.function, self.arguments, self.are_gradients)

    def gradients(self, seed: Array, keys: Iterable[Key] | None = None) -> dict[Any, Tensor]:
        """Backward from these outputs, by node. The gradients of the others are undefined."""
        tensors, spans = self.outputs.tensors, self.outputs.spans
        with self.scope:
            seeds = [
                (root, from_coordinates(seed[spans[key]], tensors[key], self.seed_bits))
                for key in (tensors if keys is None else keys)
                if (root := self._roots[key]) is not None
            ]
            return engine.gradients(seeds, set(self._targets), True, False)

    def backward(self, seed: Array, keys: Iterable[Key] | None = None) -> Array:
        """`seed @ J`, as the backward pass has it."""
        return self.inputs.vector(self.gradients(seed, keys), self._targets)

    def entries(self, rows: Array, columns: Array) -> Array:
        matrix, seed = np.empty((len(rows), len(columns))), np.zeros(self.outputs.size)
        for n, row in enumerate(rows.tolist()):
            seed[row] = 1
            self.backward(seed, [self.outputs.key_of(row)]).take(
                columns, out=matrix[n], mode="clip"
            )
            seed[row] = 0
        return matrix

    def pairing(self, seed: Array) -> Pairing:
        keys = [key for key, span in self.outputs.spans.items() if seed[span].any()]
        gradient = self.backward(seed, keys)
        return lambda start, shift: dot(gradient[start : start + len(shift)], shift)


def dot(first: Array, second: Array) -> float:
    """Without BLAS, whose threads would cost more than the sum, and without warnings."""
    return float(np.einsum("i,i", first, second))
