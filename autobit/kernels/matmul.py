"""Matrix products on NumPy's BLAS, through the bits.

NumPy exposes no conjugating product, and SciPy's BLAS would bring a second pool of spinning
threads. So a bit moves to wherever it is cheap: a small operand, the result, or a panel at a time.
"""

from __future__ import annotations

import numpy as np

from autobit.core.base import wrap
from autobit.core.bits import CONJ, NEG
from autobit.core.layout import Array, allocate
from autobit.core.listeners import heard
from autobit.core.modes import intercepted
from autobit.core.quiet import quiet
from autobit.kernels import blas
from autobit.kernels.pointwise import apply_bits_to_sums, shown

# An operand of up to this many elements may be conjugated whole.
_SMALL = 1 << 14
_PANELS = 8


def small_product(a: Array, b: Array) -> Array | None:
    """The product of two dense matrices by `dot`, which starts sooner; None if that is not best."""
    # `dot` copies an operand that has gaps, and with a 1x1 operand takes 0 * inf for 0.
    fits = a.ndim == b.ndim == 2 and len(b) > 1 and blas.work_of(a, b) <= blas.NEVER_SHARED
    if fits and a.itemsize > 2 and a.flags.forc and b.flags.forc:
        return quiet().run(a.dot, b)
    return None


def matmul(a: Array, b: Array, *, bits: list[int]) -> Array:
    """The product of two stacks of matrices of one dtype, whose batch dimensions broadcast."""
    batch = a.shape[:-2]
    if b.ndim > 2 and batch != b.shape[:-2]:
        batch = np.broadcast_shapes(batch, b.shape[:-2])
    result = out = allocate((*batch, a.shape[-2], b.shape[-1]), a.dtype)
    if batch and b.ndim == 2 and a.flags.c_contiguous and out.size and a.size:
        a, out = a.reshape(-1, a.shape[-1]), out.reshape(-1, b.shape[-1])
    if bits[0] or bits[1]:
        _through_bits(a, bits[0], b, bits[1], out)
    else:
        _multiply(a, b, out)
    return result


def _multiply(a: Array, b: Array, out: Array) -> None:
    if a.dtype == np.float16:
        out[...] = np.matmul(a, b, dtype=np.float32)
    else:
        blas.product(a, b, out)


def _copy_of(array: Array, bits: int) -> Array:
    if bits and intercepted:
        return heard("materialise", lambda: shown(array, bits), wrap(array, bits))
    return shown(array, bits)


def _through_bits(a: Array, a_bits: int, b: Array, b_bits: int, out: Array) -> None:
    if a.size < b.size:
        a, a_bits, b, b_bits, out = b.mT, b_bits, a.mT, a_bits, out.mT
    if a.size <= _SMALL:
        _multiply(_copy_of(a, a_bits), _copy_of(b, b_bits), out)
        return
    # The larger operand gives its bits away, since conj(a) @ b is conj(a @ conj(b)).
    b_bits, out_bits = b_bits ^ a_bits, a_bits & CONJ
    if b.size <= _SMALL:
        _multiply(a, _copy_of(b, b_bits), out)
    else:
        out_bits |= b_bits & NEG
        (_by_conjugated_panels if b_bits & CONJ else _multiply)(a, b, out)
    apply_bits_to_sums(out, out_bits)


def _by_conjugated_panels(a: Array, b: Array, out: Array) -> None:
    """`a @ conj(b)`, with an eighth of `b` conjugated at a time."""
    if out.size == 1:
        out[...] = np.vdot(b.reshape(-1), a.reshape(-1))
        return
    inner = b.ndim - 2
    # Cutting the summed axis needs a second result, so it is the last resort.
    long_enough = (n for n, size in enumerate(b.shape) if n != inner and size >= _PANELS)
    axis = next(long_enough, int(np.argmax(b.shape))) - b.ndim
    step = -(-b.shape[axis] // _PANELS)
    for start in range(0, b.shape[axis], step):
        cut = slice(start, start + step)
        key = (..., cut) + (slice(None),) * (-axis - 1)
        panel = _copy_of(b[key], CONJ)
        if axis == -2:
            product = blas.product(a[..., cut], panel)
            np.add(out if start else 0, product, out)
        else:
            spans_axis = axis < -2 and a.ndim >= -axis and a.shape[axis] > 1
            blas.product(a[key] if spans_axis else a, panel, out[key])
