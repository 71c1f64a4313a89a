"""Views that reorder, repeat or pick dimensions."""

from __future__ import annotations

import functools

import numpy as np

from autobit.core.layout import Array, Shape
from autobit.testing.opinfo import OpInfo
from autobit.testing.tables import calls, refusals

_view = functools.partial(OpInfo, view="always", signed_zeros=True)


def _swap(x: Array, dim0: int = -2, dim1: int = -1) -> Array:
    return np.swapaxes(x, dim0, dim1) if x.ndim else x


def _adjoint(x: Array) -> Array:
    return _swap(x).conj() if np.iscomplexobj(x) else _swap(x)


def _expand(x: Array, size: Shape) -> Array:
    own = (1,) * (len(size) - x.ndim) + x.shape
    return np.broadcast_to(x, [have if want == -1 else want for want, have in zip(size, own)])


def _narrow(x: Array, dim: int, start: int, length: int) -> Array:
    return np.take(x, np.arange(start, start + length), dim)


_BATCHES = calls([(2, 3, 4)], [(3, 2)], [(0, 3)], [()])
_SWAPS = calls([(2, 3, 4), 0, 2], [(2, 3), -1, 0], [(2, 3), 1, 1], [(0, 3), 0, 1], [(), 0, -1])
_EXPANSIONS = calls([(3, 1), (2, 3, 4)], [(2, 1), (-1, 3)], [(1, 2), (0, 2)], [(), (2,)], [(), ()])
_NO_VECTOR = refusals(([(3,)], RuntimeError, "matrix"))
_NO_BATCH = refusals(([(2, 3, 4)], RuntimeError, "batch"))

OPINFOS = [
    _view("detach", _BATCHES, lambda x: x, differentiable=False),
    _view(
        "permute",
        calls([(2, 3, 4), (1, 2, 0)], [(2, 3), (-1, 0)], [(0, 2), (1, 0)], [(), ()]),
        np.transpose,
        errors=refusals(
            ([(2, 3), (0,)], RuntimeError, "each one once"),
            ([(2, 3), (0, 0)], RuntimeError, "repeat"),
            ([(2, 3), (0, 2)], IndexError, "out of range"),
        ),
    ),
    _view(
        "transpose",
        _SWAPS,
        _swap,
        aliases=("swapdims",),
        errors=refusals(([(2, 3), 0, 2], IndexError, "out of range")),
    ),
    _view("swapaxes", _SWAPS, _swap),
    _view("t", calls([(2, 3)], [(3,)], [(0, 2)], [()]), np.transpose, errors=_NO_BATCH),
    _view("T", _BATCHES, np.transpose),
    _view("mT", _BATCHES, _swap, errors=_NO_VECTOR),
    _view("adjoint", _BATCHES, _adjoint, aliases=("mH",), errors=_NO_VECTOR),
    _view("H", calls([(2, 3)], [(0, 2)], [()]), _adjoint, errors=_NO_BATCH),
    _view(
        "movedim",
        calls([(2, 3, 4), 0, -1], [(2, 3, 4), (2, 0), (0, 1)], [(2, 3), (), ()], [(0, 2), 1, 0]),
        np.moveaxis,
        aliases=("moveaxis",),
        errors=refusals(
            ([(2, 3), (0, 1), (0,)], RuntimeError, "one place"),
            ([(2, 3), 2, 0], IndexError, "out of range"),
        ),
    ),
    _view(
        "expand",
        _EXPANSIONS,
        _expand,
        aliases=("broadcast_to",),
        errors=refusals(
            ([(2, 3), (4, 3)], RuntimeError, "cannot be expanded"),
            ([(2, 3), (3,)], RuntimeError, "cannot be expanded"),
            ([(3,), (-1, 3)], RuntimeError, "cannot be expanded"),
            ([(1,), (2**40, 2**40)], RuntimeError, "too large"),
        ),
    ),
    _view(
        "expand_as",
        calls([(3, 1), (2, 3, 4)], [(), (0, 2)], tensors=2),
        lambda x, other: np.broadcast_to(x, other.shape),
    ),
    _view(
        "select",
        calls([(2, 3, 4), 1, 2], [(2, 3), -1, -3], [(3,), 0, 1], [(2, 0), 0, 1]),
        lambda x, dim, index: np.take(x, index, dim),
        errors=refusals(
            ([(2, 3), 0, 2], IndexError, "out of range"), ([(), 0, 0], IndexError, "0-dim")
        ),
    ),
    _view(
        "narrow",
        calls([(2, 5, 3), 1, 1, 3], [(2, 4), -1, -3, 2], [(3,), 0, 3, 0], [(3,), 0, 0, 3]),
        _narrow,
        errors=refusals(
            ([(3,), 0, 4, 0], IndexError, "out of range"),
            ([(3,), 0, 1, 3], RuntimeError, "does not fit"),
            ([(3,), 0, 1, -1], RuntimeError, "does not fit"),
        ),
    ),
    _view(
        "diagonal",
        calls([(3, 2, 4), 1, 0, 2], [(3, 3)], [(4, 3), -2], [(2, 3, 4), 1, -1, 1], [(2, 3), 5]),
        np.diagonal,
        errors=refusals(([(2, 3), 0, 1, 1], RuntimeError, "repeat")),
    ),
]
