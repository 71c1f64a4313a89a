"""Views given by raw strides, whose elements may overlap."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core.layout import Array
from autobit.testing.registry.views import view


def _as_strided(x: Array, size: Any, stride: Any, offset: int = 0) -> Array:
    positions = np.tensordot(np.array(stride, int), np.indices(size), 1)
    return x.ravel()[positions + offset]


def _unfold(x: Array, dim: int, size: int, step: int) -> Array:
    if not x.ndim:
        return x.reshape(1)[:size]
    windows = np.lib.stride_tricks.sliding_window_view(x, size, dim)
    return np.take(windows, range(0, x.shape[dim] - size + 1, step), dim % x.ndim)


OPINFOS = [
    view(
        "as_strided",
        _as_strided,
        [((3, 4), (3, 3), (2, 1), 1), ((6,), (2, 2), (1, 3)), ((4,), (2, 2), (0, 1), 2)],
        [
            (((4,), (3,), (2,)), RuntimeError, "out of bounds"),
            (((4,), (2,), (-1,), 3), RuntimeError, "negative"),
            (((4,), (2, 2), (1,)), RuntimeError, "one stride for each"),
        ],
        needs_strides=True,
    ),
    view(
        "unfold",
        _unfold,
        [((5, 2), 0, 3, 1), ((2, 7), -1, 2, 3), ((3,), 0, 3, 5), ((), 0, 1, 1)],
        [(((3,), 0, 4, 1), RuntimeError, "size in"), (((3,), 0, 2, 0), RuntimeError, "step")],
    ),
]
