"""The same elements in the same order, under another shape."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.testing.opinfo import ErrorInput, Maker, OpInfo, Sample
from autobit.testing.registry.views import Call, like_other, view


def _flatten(x: Array, start: int = 0, end: int = -1) -> Array:
    shape = x.shape or (1,)
    start, end = start % len(shape), end % len(shape) + 1
    return x.reshape(*shape[:start], int(np.prod(shape[start:end])), *shape[end:])


def _squeeze(x: Array, dim: Any = None) -> Array:
    dims = range(x.ndim) if dim is None else np.atleast_1d(dim)
    return np.squeeze(x, tuple(d for d in dims if x.ndim and x.shape[d] == 1))


def _reinterpret_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 4)), dtypes.uint8)


def _reinterpret_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(2).neg_view(), dtypes.int32), RuntimeError, "resolve_neg")
    yield ErrorInput(Sample(make(3), dtypes.float64), RuntimeError, "does not divide")
    yield ErrorInput(Sample(make(5)[1:], dtypes.float64), RuntimeError, "does not divide")


_RESHAPES: list[Call] = [((2, 3, 2), (-1, 4)), ((), (1, 1)), ((1,), ()), ((0, 3), (3, 0, 2))]
_BAD_SHAPES = [
    (((2, 3), (4,)), RuntimeError, "invalid for input of size 6"),
    (((2, 3), (-1, -1)), RuntimeError, "at most one"),
    (((0, 3), (0, -1)), RuntimeError, "invalid"),
]

OPINFOS = [
    view("view", np.reshape, _RESHAPES, _BAD_SHAPES, needs_strides=True),
    OpInfo(
        "view",
        _reinterpret_samples,
        lambda x, dtype: x.view(dtype),
        (dtypes.int32, dtypes.float32, dtypes.complex128),
        variant="dtype",
        errors=_reinterpret_errors,
        refuses_bits=("neg", "conj"),
        needs_strides=True,
        widen=False,
        check_dtype=False,
    ),
    like_other("view_as", np.reshape, ((2, 3), (3, 2)), needs_strides=True),
    view("reshape", np.reshape, _RESHAPES, _BAD_SHAPES, view="maybe"),
    like_other("reshape_as", np.reshape, ((2, 3), (3, 2)), view="maybe"),
    view(
        "flatten",
        _flatten,
        [((2, 3, 2),), ((2, 3, 2), 1), ((2, 0, 2), 0, -2), ((),), ((2, 3), 1, 1)],
        [(((2, 3), 1, 0), RuntimeError, "after")],
        view="maybe",
    ),
    view("ravel", np.ravel, [((2, 3),), ((),)], view="maybe"),
    view(
        "unflatten",
        lambda x, dim, sizes: x.reshape(*x.shape[:dim], *sizes, *x.shape[dim:][1:]),
        [((2, 6), -1, (-1, 3)), ((4, 2), 0, (2, 1, 2))],
        [(((6,), 0, (4, 2)), RuntimeError, "invalid"), (((1,), 0, ()), RuntimeError, "empty")],
    ),
    view(
        "squeeze",
        _squeeze,
        [((1, 3, 1, 2),), ((1, 3, 1), -1), ((1, 3, 1), (0, 1)), ((), 0)],
        [(((1, 3), 2), IndexError, "out of range")],
    ),
    view(
        "unsqueeze",
        np.expand_dims,
        [((2, 3), 1), ((), 0), ((0, 2), -1)],
        [(((2, 3), 3), IndexError, "out of range")],
    ),
]
