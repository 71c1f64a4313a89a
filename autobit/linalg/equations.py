"""The equations of `einsum`: their syntax, and the order in which to multiply."""

from __future__ import annotations

import functools
import string
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from autobit.core.layout import Shape
from autobit.core.shapes import as_int

# One character for each dimension of a tensor.
Labels: TypeAlias = str

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
# The dimensions under an ellipsis get labels that no equation can contain.
_HIDDEN = "".join(map(chr, range(0x100, 0x140)))


class Plan(NamedTuple):
    """Each step of `path` takes the terms at some places, and appends their product."""

    inputs: list[Labels]
    output: Labels
    path: list[Shape]


def _spelt(sublist: Any) -> str:
    if not isinstance(sublist, (tuple, list)):
        raise TypeError(f"einsum: got {type(sublist).__name__} for subscripts; pass a list")
    numbers = [n if n is ... else as_int("einsum", "a subscript", n) for n in sublist]
    if any(n is not ... and not 0 <= n < len(_LETTERS) for n in numbers):
        raise ValueError(f"einsum: got the subscripts {numbers}; pass ones in [0, 52)")
    return "".join("..." if n is ... else _LETTERS[n] for n in numbers)


def equation_of(args: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The equation and the operands, from any of the ways to call `einsum`."""
    if len(args) < 2:
        raise ValueError("einsum: pass an equation and operands, or operands and their subscripts")
    if isinstance(args[0], str):
        listed = len(args) == 2 and isinstance(args[1], (tuple, list))
        return args[0], args[1] if listed else args[1:]
    equation = ",".join(map(_spelt, args[1::2]))
    if len(args) % 2:
        equation += "->" + _spelt(args[-1])
    return equation, args[:-1:2]


def _labels(subscripts: str, hidden: int) -> Labels:
    """The subscripts, with their ellipsis standing for so many dimensions."""
    if not set(subscripts.replace("...", "", 1)) <= set(_LETTERS):
        raise RuntimeError(
            f"einsum: the subscripts {subscripts!r} are invalid; use letters and at most one '...'"
        )
    return subscripts.replace("...", _HIDDEN[len(_HIDDEN) - hidden :])


def _input_labels(subscripts: str, shape: Shape) -> Labels:
    labels = _labels(subscripts, max(len(shape) - len(_labels(subscripts, 0)), 0))
    if len(labels) != len(shape):
        raise RuntimeError(
            f"einsum: the subscripts {subscripts!r} do not match an operand of shape "
            f"{list(shape)}; give one for each dimension, or use '...'"
        )
    if len(set(zip(labels, shape))) != len(set(labels)):
        raise RuntimeError(
            f"einsum: {subscripts!r} repeats a subscript over different sizes of shape "
            f"{list(shape)}; a diagonal needs equal ones"
        )
    return labels


def _sizes(inputs: Sequence[Labels], shapes: Sequence[Shape]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for labels, shape in zip(inputs, shapes):
        for label, size in zip(labels, shape):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise RuntimeError(
                    f"einsum: subscript {label if label in _LETTERS else '...'} has the sizes "
                    f"{sizes[label]} and {size}, which do not broadcast; make them equal, or one 1"
                )
    return sizes


def _path(inputs: Sequence[Labels], output: Labels, sizes: dict[str, int]) -> list[Shape]:
    if len(inputs) < 3 or len(sizes) > len(_LETTERS) or 0 in sizes.values():
        return [tuple(range(len(inputs)))]
    numbers = {label: n for n, label in enumerate(sizes)}
    args: list[Any] = []
    for labels in inputs:
        args += np.broadcast_to(0, [sizes[x] for x in labels]), [numbers[x] for x in labels]
    # Without a generous limit on memory, NumPy gives up on pairs that make a larger tensor.
    strategy: Any = "optimal" if len(inputs) < 5 else "greedy", 1 << 62
    return np.einsum_path(*args, [numbers[x] for x in output], optimize=strategy)[0][1:]


@functools.lru_cache(maxsize=1024)
def plan(equation: str, shapes: tuple[Shape, ...]) -> Plan:
    """Check an equation against the shapes of its operands, and order its products."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    if (count := left.count(",") + 1) != len(shapes):
        raise RuntimeError(
            f"einsum: {equation!r} names {count} operands, but got {len(shapes)}; pass one for each"
        )
    inputs = list(map(_input_labels, left.split(","), shapes))
    sizes = _sizes(inputs, shapes)
    if not arrow:
        right = "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    output = _labels(right, sum(label in _HIDDEN for label in sizes))
    if len(set(output) & set(sizes)) != len(output):
        raise RuntimeError(
            f"einsum: the output {right!r} is invalid; name subscripts of the inputs, each once"
        )
    return Plan(inputs, output, _path(inputs, output, sizes))
