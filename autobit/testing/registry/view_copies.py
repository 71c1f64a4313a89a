"""Copies of views, and copies with one view replaced."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autobit.core.layout import Array
from autobit.testing.opinfo import (
    COMPLEX,
    FLOATS,
    ErrorInput,
    Maker,
    OpInfo,
    Sample,
)


def _copy(
    name: str, shape: Any, args: Any, reference: Callable[..., Any], **options: Any
) -> OpInfo:
    return OpInfo(f"{name}_copy", lambda make: [Sample(make(shape), *args)], reference, **options)


def _along(dim: int, index: Any) -> tuple[Any, ...]:
    return (slice(None),) * dim + (index,)


def _replaced(x: Array, key: Any, src: Any) -> Array:
    x[key] = src
    return x


def _diagonal_scatter(x: Array, src: Array, offset: int, *dims: int) -> Array:
    places = np.arange(x.size).reshape(x.shape).diagonal(offset, *dims)
    x.flat[places.ravel()] = src.ravel()
    return x


def _fill_diagonal(x: Array, value: int, wrap: bool = False) -> Array:
    np.fill_diagonal(x, value, wrap)
    return x


def _fill_diagonal_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((7, 2)), 1, wrap=True)
    for shape in (5, 2), (2, 3), (2, 2, 2), (0, 2):
        yield Sample(make(shape), 1)


OPINFOS = [
    _copy("alias", (2, 3), (), lambda x: x),
    _copy(
        "as_strided",
        4,
        ((3, 2), (1, 1)),
        lambda x, *_: np.stack([x[:3], x[1:]], 1),
        needs_strides=True,
        breaks_capture=True,
    ),
    _copy("detach", 3, (), lambda x: x, differentiable=False),
    _copy("diagonal", (2, 3), (1,), np.diagonal),
    _copy("expand", (2, 1), ((2, 3),), np.broadcast_to),
    _copy("narrow", (2, 3), (1, 1, 2), lambda x, *_: x[:, 1:]),
    _copy("permute", (2, 1, 3), ((2, 0, 1),), np.transpose),
    _copy("select", (2, 3), (1, -1), lambda x, *_: x[:, -1]),
    _copy("slice", (2, 4), (-1, 1, None, 2), lambda x, *_: x[:, 1::2]),
    _copy("split", 3, (2,), lambda x, _: (x[:2], x[2:])),
    _copy("split_with_sizes", 3, ([1, 2],), lambda x, _: (x[:1], x[1:])),
    _copy("squeeze", (1, 3), (), np.squeeze),
    _copy("t", (2, 3), (), np.transpose),
    _copy("transpose", (2, 3), (0, 1), np.swapaxes),
    _copy("unbind", (2, 3), (), tuple),
    _copy("unfold", 4, (0, 2, 1), lambda x, *_: np.stack([x[:3], x[1:]], 1)),
    _copy("unsqueeze", 3, (1,), np.expand_dims),
    _copy("view", (2, 3), ((3, 2),), np.reshape),
    _copy("view_as_complex", (3, 2), (), lambda x: x @ [1, 1j], dtypes=FLOATS[2:]),
    _copy("view_as_real", 3, (), lambda z: np.stack([z.real, z.imag], 1), dtypes=COMPLEX),
    OpInfo(
        "select_scatter",
        lambda make: [Sample(make((2, 3)), make(2), 1, -1), Sample(make(3), make(()), 0, 1)],
        lambda x, src, dim, index: _replaced(x, _along(dim, index), src),
        errors=lambda make: [ErrorInput(Sample(make((2, 3)), make(1), 1, 0), match=r"\[2\]")],
    ),
    OpInfo(
        "slice_scatter",
        lambda make: [
            Sample(make((2, 4)), make((2, 2)), 1, 1, 9, 2),
            Sample(make(2), make(0), 0, 1, 1),
        ],
        lambda x, src, dim, *bounds: _replaced(x, _along(dim, slice(*bounds)), src),
    ),
    OpInfo(
        "diagonal_scatter",
        lambda make: [
            Sample(make((3, 2, 3)), make((2, 2)), -1, 2, 0),
            Sample(make((2, 3)), make(2), 0),
        ],
        _diagonal_scatter,
    ),
    OpInfo(
        "as_strided_scatter",
        lambda make: [Sample(make((2, 3)), make(2), (2,), (3,), 1)],
        lambda x, src, *window: _replaced(x, _along(1, 1), src),
        needs_strides=True,
        breaks_capture=True,
    ),
    OpInfo("fill", lambda make: [Sample(make((2, 3)), make(())), Sample(make(2), 1)], np.full_like),
    OpInfo(
        "fill_diagonal_",
        _fill_diagonal_samples,
        _fill_diagonal,
        errors=lambda make: [ErrorInput(Sample(make((2, 2, 3)), 1), match="equal length")],
    ),
]
