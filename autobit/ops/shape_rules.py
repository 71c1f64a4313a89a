"""The shape rules that ops of several families share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autobit.core.layout import Layout, Shape

ShapeRule = Callable[..., Layout]


def row_major(x: Layout, *others: Any, **params: Any) -> Layout:
    """The dtype and shape of the first operand, in row-major order."""
    return Layout.dense(x.dtype, x.shape)


def same_order(x: Layout, *others: Any, **params: Any) -> Layout:
    """The dtype and shape of the first operand, in the memory order that a copy of it keeps."""
    return Layout.dense(x.dtype, x.shape, x.order)


def row_major_of(shape_of: Callable[..., Shape]) -> ShapeRule:
    """A rule: the first operand's dtype, in the shape that `shape_of` gives for the arguments."""
    return lambda x, *others, **params: Layout.dense(x.dtype, shape_of(x, *others, **params))


def indices_of(shape: Shape, order: Shape | None = None) -> Layout:
    return Layout.dense(np.dtype(np.int64), shape, order)


def mask_of(shape: Shape) -> Layout:
    return Layout.dense(np.dtype(np.bool_), shape)
