"""Fold some dimensions of an array with a ufunc, reading through the bits."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autobit.bits import apply_bits, apply_bits_to_sums
from autobit.core.deferring import note_waiting
from autobit.core.dtypes import kind_of
from autobit.core.layout import Array, Layout, Shape, dense_strides, order_of
from autobit.core.shapes import reduced_shape
from autobit.ir.folds import accumulator_of, identity_of
from autobit.ir.scalar.expression import identity
from autobit.targets.numpy.plans import PLANS, can_wait, generated_loop, is_large, remember
from autobit.targets.numpy.pointwise import Formula


class Fold:
    """`fresh(array)` folds `term` of an array of this layout into a new row-major one.

    Run it inside `quiet()`.
    """

    def __init__(
        self,
        ufunc: np.ufunc,
        array: Array,
        bits: int,
        dims: Shape,
        keepdim: bool,
        dtype: np.dtype[Any],
        term: Formula,
    ) -> None:
        # A sum takes its bits at the end.
        is_sum = ufunc is np.add and term is identity and kind_of(array.dtype) in "fc"
        self._last_bits = bits if is_sum else 0
        self._term = None if term is identity else term
        self._reduce: Any = ufunc.reduce
        self._bits, self._dtype = bits ^ self._last_bits, dtype
        self._dims, self._keepdim = dims, keepdim
        self._wide = wide = accumulator_of(
            ufunc, dtype, math.prod(array.shape[dim] for dim in dims)
        )
        self._identity = identity_of(ufunc, wide)
        kept = reduced_shape(array.shape, dims, True)
        self._shape = reduced_shape(array.shape, dims, keepdim)
        total = Layout(wide, kept, dense_strides(kept, wide.itemsize))
        layouts, start = (Layout.of(array, self._bits), total), (ufunc, self._identity)
        given = (array.dtype if self._term else wide,)
        self._loop, self._waits = None, is_large(array.shape) and can_wait(array.shape)
        if not self._waits:
            self._loop = generated_loop(array.shape, order_of(array), layouts, term, given, start)

    def fresh(self, array: Array) -> Array:
        total = np.empty(self._shape, self._wide)
        if self._loop:
            total.fill(self._identity)
            self._loop.run((array, total))
        else:
            if self._waits:
                note_waiting(array.size)
            values = apply_bits(array, self._bits) if self._bits else array
            if self._term:
                values = self._term(values)
            self._reduce(values, self._dims, self._wide, total, self._keepdim, self._identity)
        if self._wide is not self._dtype:
            total = total.astype(self._dtype)
        return apply_bits_to_sums(total, self._last_bits) if self._last_bits else total


def fold_of(
    ufunc: np.ufunc,
    array: Array,
    bits: int,
    dims: Shape,
    keepdim: bool,
    dtype: np.dtype[Any],
    term: Formula = identity,
) -> Fold:
    key = ufunc, array.dtype, array.shape, array.strides, bits, dims, keepdim, dtype, term
    return PLANS.get(key) or remember(key, Fold(ufunc, array, bits, dims, keepdim, dtype, term))
