"""Views that reorder, repeat or pick dimensions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autobit.core.layout import Array
from autobit.testing.opinfo import ErrorInput, OpInfo, Sample

Call = tuple[Any, ...]


def view(
    name: str,
    reference: Callable[..., Any],
    calls: list[Call],
    errors: Sequence[tuple[Call, type[Exception], str]] = (),
    **options: Any,
) -> OpInfo:
    """The OpInfo of a view. A call is the shape of the tensor, and then the other arguments."""
    return OpInfo(
        name,
        lambda make: [Sample(make(shape), *args) for shape, *args in calls],
        reference,
        errors=lambda make: [
            ErrorInput(Sample(make(shape), *args), *expected)
            for (shape, *args), *expected in errors
        ],
        **{"view": "always", "signed_zeros": True, **options},
    )


def like_other(name: str, reference: Callable[..., Any], *shapes: Any, **options: Any) -> OpInfo:
    """The OpInfo of a view that takes its shape from a second tensor."""
    return OpInfo(
        name,
        lambda make: [Sample(make(own), make(other, constant=True)) for own, other in shapes],
        lambda x, other: reference(x, other.shape),
        **{"view": "always", **options},
    )


def _expand(x: Array, sizes: tuple[int, ...]) -> Array:
    shape = [x.shape[dim - len(sizes)] if n == -1 else n for dim, n in enumerate(sizes)]
    return np.broadcast_to(x, shape)


def _swap(x: Array, first: int = -2, second: int = -1) -> Array:
    return np.swapaxes(x, first, second) if x.ndim else x


def _conjugate(x: Array) -> Array:
    return x.conj() if np.iscomplexobj(x) else x


def _narrow(x: Array, dim: int, start: int, length: int) -> Array:
    return np.take(x, np.arange(start, start + length), dim)


_MATRICES: list[Call] = [((2, 3, 4),), ((3, 0),), ((),)]
_NO_MATRIX = [(((3,),), RuntimeError, "matrix")]

OPINFOS = [
    view("detach", lambda x: x, [((2, 3),), ((),)], differentiable=False),
    view(
        "permute",
        np.transpose,
        [((2, 3, 4), (-1, 0, 1)), ((0, 2), (1, 0)), ((), ())],
        [
            (((2, 3), (0,)), RuntimeError, "each one once"),
            (((2, 3), (0, 0)), RuntimeError, "repeat"),
        ],
    ),
    view(
        "transpose",
        _swap,
        [((2, 3, 4), 0, -1), ((3,), 0, 0), ((), 0, -1)],
        [(((2, 3), 0, 2), IndexError, "out of range")],
        aliases=("swapaxes", "swapdims"),
    ),
    view("t", np.transpose, [((2, 3),), ((3,),), ((),)], [(((1, 2, 3),), RuntimeError, "mT")]),
    view("T", np.transpose, [((2, 3),), ((2, 3, 4),), ((),)]),
    view("mT", _swap, _MATRICES, _NO_MATRIX),
    view("adjoint", lambda x: _conjugate(_swap(x)), _MATRICES, _NO_MATRIX, aliases=("mH",)),
    view("H", lambda x: _conjugate(x.T), [((2, 3),)], [(((1, 2, 3),), RuntimeError, "mH")]),
    view(
        "movedim",
        np.moveaxis,
        [((2, 3, 4), (0, 1), (-1, 0)), ((2, 3, 1), 2, 0)],
        [(((2, 3), (0, 1), (0,)), RuntimeError, "one place")],
        aliases=("moveaxis",),
    ),
    view(
        "expand",
        _expand,
        [((3, 1), (2, -1, 4)), ((), (2,)), ((1, 2), (0, 2))],
        [
            (((2, 3), (4, 3)), RuntimeError, "cannot be expanded"),
            (((3,), (-1, 3)), RuntimeError, "cannot be expanded"),
            (((1,), (2**40, 2**40)), RuntimeError, "too large"),
        ],
        aliases=("broadcast_to",),
    ),
    like_other("expand_as", np.broadcast_to, ((3, 1), (2, 3, 2))),
    view(
        "select",
        lambda x, dim, index: np.take(x, index, dim),
        [((2, 3, 4), 1, -1), ((3,), 0, 1), ((0, 2), -1, 0)],
        [(((2, 3), 0, 2), IndexError, "out of range"), (((), 0, 0), IndexError, "0-dim")],
    ),
    view(
        "narrow",
        _narrow,
        [((2, 5), 1, 1, 3), ((4, 2), 0, -3, 2), ((3,), 0, 3, 0)],
        [(((3,), 0, 2, 2), RuntimeError, "does not fit"), (((3,), 0, 4, 0), IndexError, "start")],
    ),
    view(
        "diagonal",
        np.diagonal,
        [((3, 2, 4), 1, 0, -1), ((3, 3),), ((4, 3), 2, 1, 0), ((2, 2), 5)],
        [(((2, 2), 0, 1, -1), RuntimeError, "repeat")],
    ),
]
