"""Views given by raw strides, whose elements may overlap."""

from __future__ import annotations

import numpy as np

from autobit.core.layout import Array, Shape
from autobit.testing.opinfo import OpInfo
from autobit.testing.tables import calls, refusals


def _as_strided(x: Array, size: Shape, stride: Shape, storage_offset: int = 0) -> Array:
    positions = sum(index * step for index, step in zip(np.indices(size), stride))
    return x.ravel()[positions + storage_offset]


def _unfold(x: Array, dimension: int, size: int, step: int) -> Array:
    if not x.ndim:
        return x.reshape(1)[:size]
    dim = dimension % x.ndim
    starts = np.arange(0, x.shape[dim] - size + 1, step)
    return np.moveaxis(np.take(x, starts[:, None] + np.arange(size), dim), dim + 1, -1)


OPINFOS = [
    OpInfo(
        "as_strided",
        calls(
            [(3, 4), (2, 3), (1, 4), 1],
            [(6,), (3, 3), (1, 1)],
            [(4,), (2, 3), (0, 1), 1],
            [(4,), (), (), 2],
            [(4,), (0, 2), (2, 1)],
        ),
        _as_strided,
        view="always",
        needs_strides=True,
        errors=refusals(
            ([(4,), (3,), (2,)], RuntimeError, "out of bounds"),
            ([(4,), (2,), (-1,), 2], RuntimeError, "negative"),
            ([(4,), (2, 2), (1,)], RuntimeError, "one stride for each size"),
        ),
        breaks_capture=True,
    ),
    OpInfo(
        "unfold",
        calls(
            [(2, 6, 2), 1, 3, 2],
            [(7,), -1, 2, 3],
            [(3, 2), 0, 3, 1],
            [(3,), 0, 0, 1],
            [(), 0, 1, 1],
        ),
        _unfold,
        view="always",
        errors=refusals(
            ([(3,), 0, 4, 1], RuntimeError, "size 4"), ([(3,), 0, 2, 0], RuntimeError, "step 0")
        ),
    ),
]
