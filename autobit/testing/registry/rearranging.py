"""Repeats, flips, rolls, triangles and diagonals."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.testing.opinfo import ErrorInput, Maker, OpInfo, Sample


def _samples(*calls: tuple[Any, ...]) -> Callable[[Maker], list[Sample]]:
    """Each call is a shape, and the other arguments."""
    return lambda make: [Sample(make(shape), *args) for shape, *args in calls]


def _error(pattern: str, shape: Any, *args: Any) -> Callable[[Maker], list[ErrorInput]]:
    return lambda make: [ErrorInput(Sample(make(shape), *args), RuntimeError, pattern)]


def _interleave_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 4)), make.of([0, 2, 0, 3], dtype=dtypes.int64), 1)
    yield Sample(make((2, 3)), 2, 0)
    yield Sample(make((2, 2)), make.of(2, dtype=dtypes.int32))
    yield Sample(make(()), 0)


def _interleave_errors(make: Maker) -> Iterator[ErrorInput]:
    counts = make.of([2, -1], dtype=dtypes.int64)
    yield ErrorInput(Sample(make(2), counts), RuntimeError, "negative")
    yield ErrorInput(Sample(make(3), counts), RuntimeError, "vector of 3")
    yield ErrorInput(Sample(make(3), 2, output_size=5), RuntimeError, "pass 6")


def _diag_embed(x: Array, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Array:
    matrices = np.apply_along_axis(np.diag, -1, x, offset)
    return np.moveaxis(matrices, (-2, -1), (dim1, dim2))


def _trace(x: Array) -> Any:
    return np.trace(x, dtype=np.int64 if np.can_cast(x.dtype, np.int64) else None)


_triangle_samples = _samples(((2, 2, 3), 1), ((3, 2),), ((3, 3), -1), ((2, 2), 9), ((0, 2),))

OPINFOS = [
    OpInfo(
        "repeat",
        _samples(((2, 3), (2, 1, 2)), (2, (1,)), (2, (0,)), ((), ())),
        np.tile,
        errors=_error("at least one", (2, 2), 2),
    ),
    OpInfo(
        "tile", _samples(((2, 3), (2,)), (2, (2, 2))), np.tile, errors=_error("negative", 2, -1)
    ),
    OpInfo(
        "repeat_interleave",
        _interleave_samples,
        np.repeat,
        errors=_interleave_errors,
        needs_values=True,
        loops_in_vmap=True,
        breaks_capture=True,
    ),
    OpInfo(
        "flip",
        _samples(((2, 2, 3), (0, -1)), ((1, 2), (0,)), ((0, 2), (1,)), ((), ())),
        np.flip,
        errors=_error("repeat", 2, (0, -1)),
    ),
    OpInfo("fliplr", _samples(((2, 3),)), np.fliplr, errors=_error("at least 2", 2)),
    OpInfo("flipud", _samples(((3, 2),)), np.flipud, errors=_error("at least 1", ())),
    OpInfo(
        "roll",
        _samples(((3, 4), (1, -6), (0, 1)), ((2, 3), 2), (3, 3, 0), (0, 1, 0), ((), 1)),
        np.roll,
        errors=_error("one shift for each", (2, 2), 1, (0, 1)),
    ),
    OpInfo("tril", _triangle_samples, np.tril, errors=_error("at least 2", 2)),
    OpInfo("triu", _triangle_samples, np.triu, errors=_error("at least 2", 2)),
    OpInfo(
        "diag",
        _samples((2, -1), ((2, 3), 1), ((2, 2), 5), (0,)),
        np.diag,
        errors=_error("1 or 2", (2, 2, 2)),
    ),
    OpInfo("diag_embed", _samples(((2, 2), 1, 2, 0), (3,)), _diag_embed),
    OpInfo("trace", _samples(((2, 3),), ((0, 2),)), _trace, errors=_error("2 dimensions", 2)),
    OpInfo(
        "rot90",
        lambda make: [Sample(make((2, 1, 3)), k, (2, 0)) for k in (1, 2, -1, 4)],
        np.rot90,
        errors=lambda make: [ErrorInput(Sample(make((2, 2)), 1, (0, 2)), match="pass two")],
    ),
    OpInfo("diagflat", lambda make: [Sample(make((2, 1)), -1), Sample(make(()))], np.diagflat),
]
