"""The same elements in the same order, under another shape."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array, Shape
from autobit.testing.opinfo import NUMERIC, ErrorInput, Maker, OpInfo, Sample
from autobit.testing.tables import calls, refusals

_RESHAPES = calls([(2, 3, 4), (4, -1)], [(6,), (1, 2, 3)], [(0, 3), (3, 0)], [(), (1,)], [(1,), ()])
_LIKE = calls([(2, 3, 4), (4, 6)], [(), (1, 1)], tensors=2)


def _reshape_samples(make: Maker) -> Iterator[Sample]:
    yield from _RESHAPES(make)
    yield Sample(make((3, 4)).t(), (2, 6))
    yield Sample(make((3, 4)).t(), (2, 2, 3))


def _view_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2, 3)), (4, 2)), RuntimeError, "invalid for input of size 6")
    yield ErrorInput(Sample(make((2, 3)).t(), (6,)), RuntimeError, "use reshape")


def _view_dtype_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((3, 8)), dtypes.uint8)
    yield Sample(make((3, 8)), dtypes.int64)


def _view_dtype_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(4).neg_view(), dtypes.int32), RuntimeError, "resolve_neg")
    yield ErrorInput(Sample(make(3), dtypes.float64), RuntimeError, "does not divide")
    yield ErrorInput(Sample(make(5)[1:], dtypes.float64), RuntimeError, "does not divide")


def _flatten(x: Array, start: int = 0, end: int = -1) -> Array:
    shape = x.shape or (1,)
    start, stop = start % len(shape), end % len(shape) + 1
    return x.reshape(*shape[:start], math.prod(shape[start:stop]), *shape[stop:])


def _unflatten(x: Array, dim: int, sizes: Shape) -> Array:
    return x.reshape(x.shape[:dim] + sizes + x.shape[dim:][1:])


def _squeeze(x: Array, dim: int | Shape | None = None) -> Array:
    dims = range(x.ndim) if dim is None or not x.ndim else np.atleast_1d(dim)
    return np.squeeze(x, tuple(d for d in dims if x.shape[d] == 1))


OPINFOS = [
    OpInfo(
        "reshape",
        _reshape_samples,
        np.reshape,
        view="maybe",
        errors=refusals(
            ([(2, 3), (4, 2)], RuntimeError, "invalid for input of size 6"),
            ([(2, 3), (-1, -1)], RuntimeError, "at most one"),
            ([(0, 3), (0, -1)], RuntimeError, "invalid"),
        ),
    ),
    OpInfo("reshape_as", _LIKE, lambda x, other: x.reshape(other.shape), view="maybe"),
    OpInfo("view", _RESHAPES, np.reshape, view="always", needs_strides=True, errors=_view_errors),
    OpInfo(
        "view",
        _view_dtype_samples,
        lambda x, dtype: x.view(dtype),
        NUMERIC,
        variant="dtype",
        view="always",
        needs_strides=True,
        differentiable=False,
        refuses_bits=("neg", "conj"),
        widen=False,
        errors=_view_dtype_errors,
    ),
    OpInfo(
        "view_as", _LIKE, lambda x, other: x.reshape(other.shape), view="always", needs_strides=True
    ),
    OpInfo(
        "flatten",
        calls([(2, 3, 4)], [(2, 3, 4), 1], [(2, 3, 4), 0, -2], [(2, 3), 1, 1], [(2, 0)], [()]),
        _flatten,
        view="maybe",
        errors=refusals(([(2, 3), 1, 0], RuntimeError, "after end_dim")),
    ),
    OpInfo("ravel", calls([(2, 3, 4)], [(3,)], [(2, 0)], [()]), np.ravel, view="maybe"),
    OpInfo(
        "unflatten",
        calls([(2, 6, 3), 1, (2, 3)], [(2, 4), -1, (-1, 2)], [(0, 2), 0, (3, 0)]),
        _unflatten,
        view="always",
        errors=refusals(
            ([(2, 6), 1, (4, 2)], RuntimeError, "invalid"), ([(2,), 0, ()], RuntimeError, "empty")
        ),
    ),
    OpInfo(
        "squeeze",
        calls([(1, 3, 1, 2)], [(1, 3, 1), -1], [(1, 3), 1], [(1, 3, 1), (0, 1)], [(1, 0)], [(), 0]),
        _squeeze,
        view="always",
        errors=refusals(([(1, 3), 2], IndexError, "out of range")),
    ),
    OpInfo(
        "unsqueeze",
        calls([(2, 3), 1], [(2, 3), -1], [(0,), 0], [(), 0]),
        np.expand_dims,
        view="always",
        errors=refusals(([(2, 3), 3], IndexError, "out of range")),
    ),
]
