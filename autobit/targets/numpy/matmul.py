"""Matrix products through the bits: by a generated kernel if middling, and else on NumPy's BLAS.

NumPy exposes no conjugating product, and SciPy's BLAS would bring a second pool of spinning
threads. So for BLAS a bit moves to where it is cheap: a small operand, the result, or a panel at a
time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autobit.bits import BIT_NAMED, apply_bits, apply_bits_to_sums, bits_of_product
from autobit.core.base import wrap
from autobit.core.deferring import note_waiting
from autobit.core.forking import between_forks
from autobit.core.layout import Array, Layout, Shape, allocator, broadcast_strides, dense_strides
from autobit.core.listeners import with_listeners
from autobit.core.loading import on_first_need
from autobit.core.modes import intercepted
from autobit.core.shapes import broadcast
from autobit.targets.numpy import blas
from autobit.targets.numpy.plans import PLANS, can_wait, generated, is_large, remember

# An operand of up to this many elements may be conjugated whole.
_SMALL = 1 << 14
_PANELS = 8
# Multiply-adds that count as one element of a pointwise op, in what repays compiling.
_WORK_OF_ELEMENT = 64
# A smaller result leaves much of the generated kernel's tile empty. The second is in bytes.
_FEWEST_ROWS, _NARROWEST = 6, 48
_MOST_PACKED, _THIN = 1 << 16, 16
# BLAS is a little the quicker on long products, but its threads go on spinning for tens of
# milliseconds, and so halve the speed of the generated kernels that follow.
_MOST_GENERATED = 1 << 29
_vdot = between_forks(np.vdot)


def product_layout(a: Layout, b: Layout) -> Layout:
    batch = broadcast("matmul", (a.shape[:-2], b.shape[:-2]))
    return Layout.dense(a.dtype, (*batch, a.shape[-2], b.shape[-1]))


class Product:
    """For two stacks of matrices of one dtype, whose batch dimensions broadcast."""

    def __init__(self, a: Layout, b: Layout) -> None:
        out = product_layout(a, b)
        shape = out.shape
        self.output, self._allocate, self._bits = out, allocator(out), (a.bits, b.bits)
        is_stack = len(b.shape) == 2 < len(a.shape) and bool(out.span)
        # Each thin matrix would pack all of `b` again, which costs more than a copy of them all.
        is_thin = is_stack and shape[-2] <= _THIN <= shape[-1] and all(a.strides)
        self._copies = is_thin and not _is_dense(a)
        if is_thin or (is_stack and _is_dense(a)):
            rows = math.prod(shape[:-1])
            a, out = (_as_matrix(x, rows) for x in (a, out))
        self._flat = (a.shape, out.shape) if out.shape != shape else None
        work = blas.work_of(a, b)
        size = *out.shape[:-2], work // _WORK_OF_ELEMENT
        self._waits = math.prod(size) if is_large(size) and can_wait(size) else 0
        self._kernel = None if self._waits else _generated(a, b, out, size)
        is_small = work <= blas.NEVER_SHARED and not self._kernel
        # `dot` starts sooner, but copies an operand with gaps, and takes 0 * inf of 1x1 for 0.
        fits = len(shape) == 2 and b.shape[0] > 1 and a.dtype.itemsize > 2 and self._bits == (0, 0)
        if is_small and fits and all(_is_dense(x) or _is_dense(x, (1, 0)) for x in (a, b)):
            self.fresh = np.ndarray.dot  # type: ignore[method-assign, assignment]

    def fresh(self, a: Array, b: Array) -> Array:
        """For arrays of the layouts given, one of the layout `output`. Run it inside `quiet()`."""
        result = out = self._allocate()
        if self._waits:
            note_waiting(self._waits)
        if self._copies:
            a = np.ascontiguousarray(a)
        if self._kernel:
            self._kernel.run((a, b, out))
            return out
        if self._flat:
            a, out = a.reshape(self._flat[0]), out.reshape(self._flat[1])
        if self._bits == (0, 0):
            blas.product(a, b, out)
        else:
            _through_bits(a, self._bits[0], b, self._bits[1], out)
        return result


def product(a: Array, b: Array, *, bits: Sequence[int] = (0, 0)) -> Array:
    key = Product, a.dtype, a.shape, a.strides, b.shape, b.strides, *bits
    plan = PLANS.get(key) or remember(key, Product(Layout.of(a, bits[0]), Layout.of(b, bits[1])))
    return plan.fresh(a, b)


def _is_dense(x: Layout, order: Shape | None = None) -> bool:
    dense = x.replace(strides=dense_strides(x.shape, x.dtype.itemsize, order))
    return broadcast_strides(x, x.shape) == broadcast_strides(dense, x.shape)


def _as_matrix(x: Layout, rows: int) -> Layout:
    shape = rows, x.shape[-1]
    return x.replace(shape=shape, strides=dense_strides(shape, x.dtype.itemsize))


@on_first_need
def _product_class() -> Any:
    from autobit.targets.llvm.products.eager import Product  # loads LLVM

    return Product


def _generated(a: Layout, b: Layout, out: Layout, size: Shape) -> Any:
    def make() -> Any:
        return _product_class()(a, b, out)

    work, (rows, columns) = blas.work_of(a, b), out.shape[-2:]
    if a.dtype.char not in "fdFD" or work >= _MOST_GENERATED or not (work and out.span):
        return None
    if rows < _FEWEST_ROWS or columns * a.dtype.itemsize < _NARROWEST:
        return None
    if b.size > max(_MOST_PACKED, 8 * (a.size + out.size)):
        return None  # packing it would take longer than the product
    return generated(size, make)


def _copy_of(array: Array, bits: int) -> Array:
    if bits and intercepted:
        return with_listeners("materialise", lambda: apply_bits(array, bits), wrap(array, bits))
    return apply_bits(array, bits)


def _through_bits(a: Array, a_bits: int, b: Array, b_bits: int, out: Array) -> None:
    if a.size < b.size:
        a, a_bits, b, b_bits, out = b.mT, b_bits, a.mT, a_bits, out.mT
    if a.size <= _SMALL:
        blas.product(_copy_of(a, a_bits), _copy_of(b, b_bits), out)
        return
    sign, a_bits, b_bits = bits_of_product(a_bits, b_bits)
    # The larger operand gives its bit away, since conj(a) @ b is conj(a @ conj(b)).
    b_bits, out_bits = b_bits ^ a_bits, a_bits
    if b.size <= _SMALL:
        blas.product(a, _copy_of(b, b_bits ^ sign), out)
    else:
        out_bits ^= sign
        (_by_conjugated_panels if b_bits else blas.product)(a, b, out)
    apply_bits_to_sums(out, out_bits)


def _by_conjugated_panels(a: Array, b: Array, out: Array) -> None:
    """`a @ conj(b)`, with an eighth of `b` conjugated at a time."""
    if out.size == 1:
        out[...] = _vdot(b.reshape(-1), a.reshape(-1))
        return
    inner = b.ndim - 2
    # Cutting the summed axis needs a second result, so it is the last resort.
    long_enough = (n for n, size in enumerate(b.shape) if n != inner and size >= _PANELS)
    axis = next(long_enough, int(np.argmax(b.shape))) - b.ndim
    step = -(-b.shape[axis] // _PANELS)
    for start in range(0, b.shape[axis], step):
        cut = slice(start, start + step)
        key = (..., cut) + (slice(None),) * (-axis - 1)
        panel = _copy_of(b[key], BIT_NAMED["conj"])
        if axis == -2:
            product = blas.product(a[..., cut], panel)
            np.add(out if start else 0, product, out)
        else:
            spans_axis = axis < -2 and a.ndim >= -axis and a.shape[axis] > 1
            blas.product(a[key] if spans_axis else a, panel, out[key])
