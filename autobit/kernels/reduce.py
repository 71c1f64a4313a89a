"""Fold some dimensions of an array with a ufunc, reading through the bits."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autobit.core.layout import Array, Layout, Shape, dense_strides, order_of
from autobit.kernels.plans import PLANS, generated_loop, remember
from autobit.kernels.pointwise import apply_bits_to_sums, identity, shown

# Single precision drifts, and at 2**24 terms stops growing, when it sums a long run in order.
_MOST_SINGLE_TERMS = 512


def identity_of(ufunc: np.ufunc, dtype: np.dtype[Any]) -> Any:
    if ufunc not in (np.maximum, np.minimum):
        return ufunc.identity
    if dtype.kind in "iu":
        limits: tuple[Any, Any] = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        limits = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
    return limits[ufunc is np.minimum]


def accumulator_of(ufunc: np.ufunc, dtype: np.dtype[Any], terms: int) -> np.dtype[Any]:
    if ufunc is np.add and dtype.kind in "fc":
        return np.promote_types(dtype, np.float64 if terms > _MOST_SINGLE_TERMS else np.float32)
    return dtype


class _Fold:
    def __init__(
        self, ufunc: np.ufunc, array: Array, bits: int, dims: Shape, dtype: np.dtype[Any]
    ) -> None:
        self.wide = accumulator_of(ufunc, dtype, math.prod(array.shape[dim] for dim in dims))
        self.identity = identity_of(ufunc, self.wide)
        self.kept = tuple(1 if dim in dims else n for dim, n in enumerate(array.shape))
        self.dropped = tuple(n for dim, n in enumerate(array.shape) if dim not in dims)
        total = Layout(self.wide, self.kept, dense_strides(self.kept, self.wide.itemsize))
        layouts, start = (Layout.of(array, bits), total), (ufunc, self.identity)
        self.loop = generated_loop(
            array.shape, order_of(array), layouts, identity, (self.wide,), start
        )


def reduce(
    ufunc: np.ufunc, array: Array, bits: int, dims: Shape, keepdim: bool, dtype: np.dtype[Any]
) -> Array:
    """A new row-major array of `dtype`. Call it inside `quiet()`."""
    if bits and ufunc is np.add and array.dtype.kind in "fc":
        return apply_bits_to_sums(reduce(ufunc, array, 0, dims, keepdim, dtype), bits)
    key = ufunc, array.dtype, array.shape, array.strides, bits, dims, dtype
    plan = PLANS.get(key) or remember(key, _Fold(ufunc, array, bits, dims, dtype))
    total = np.empty(plan.kept if keepdim else plan.dropped, plan.wide)
    if plan.loop:
        total.fill(plan.identity)
        plan.loop.run((array, total))
    else:
        values = shown(array, bits)
        ufunc.reduce(values, dims, plan.wide, total, keepdims=keepdim, initial=plan.identity)
    return total if plan.wide is dtype else total.astype(dtype)
