"""One tensor cut into several views."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autobit.core.layout import Array
from autobit.testing.opinfo import ErrorInput, Maker, OpInfo, Sample

_Call = tuple[Any, ...]  # a shape, and the other arguments


def _splitter(
    name: str, reference: Callable[..., Any], calls: list[_Call], errors: dict[str, _Call]
) -> OpInfo:
    def samples(make: Maker) -> Iterator[Sample]:
        for shape, *args in calls:
            yield Sample(make(shape), *args)

    def error_inputs(make: Maker) -> Iterator[ErrorInput]:
        for pattern, (shape, *args) in errors.items():
            kind = IndexError if name == "unbind" else RuntimeError
            yield ErrorInput(Sample(make(shape), *args), kind, pattern)

    return OpInfo(name, samples, reference, view="always", errors=error_inputs)


def _split(x: Array, sizes: int | list[int], dim: int = 0) -> list[Array]:
    cuts = (
        np.arange(sizes, x.shape[dim], sizes) if isinstance(sizes, int) else np.cumsum(sizes)[:-1]
    )
    return np.split(x, cuts, dim)


def _chunk(x: Array, chunks: int, dim: int = 0) -> list[Array]:
    return _split(x, int(np.ceil(x.shape[dim] / chunks)), dim) if x.shape[dim] else [x] * chunks


OPINFOS = [
    _splitter(
        "unbind",
        lambda x, dim=0: list(np.moveaxis(x, dim, 0)),
        [((2, 3), -1), (2,), ((2, 0),)],
        {"0-dim": ((),), "out of range": (2, 1)},
    ),
    _splitter(
        "split",
        _split,
        [((2, 5), 2, 1), (3, [1, 2]), (3, 7), (0, 2)],
        {"positive": (3, 0), "0-dim": ((), 1)},
    ),
    _splitter(
        "split_with_sizes",
        _split,
        [((2, 4), [1, 0, 3], -1)],
        {"sum exactly": (3, [1, 1]), "negative": (3, [4, -1])},
    ),
    _splitter("chunk", _chunk, [((2, 5), 4, 1), (2, 3), (0, 2)], {"greater than 0": (3, 0)}),
    _splitter(
        "tensor_split",
        np.array_split,
        [((2, 5), 3, 1), (4, [3, 1]), (4, [1, -1, 9]), (2, 3)],
        {"greater than 0": (3, 0)},
    ),
    _splitter("hsplit", np.hsplit, [((2, 4), 2), (3, [1])], {"not divisible": (3, 2)}),
    _splitter("vsplit", np.vsplit, [((4, 2), 2), ((3, 1), [1])], {"at least 2": (2, 2)}),
    _splitter("dsplit", np.dsplit, [((1, 2, 4), 2)], {"at least 3": ((2, 2), 2)}),
    OpInfo(
        "unsafe_split",
        lambda make: [Sample(make(3), 2)],
        lambda x, _: (x[:2], x[2:]),
        view="always",
    ),
]
