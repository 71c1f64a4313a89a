"""Running sums, products and extremes, and the whole product, whose gradient is made of scans.

A scan's `step` is 1 when it runs from the front, and -1 from the back. No rule here divides, so
gradients of every order are right where elements are zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from autobit.core import dtypes
from autobit.core.base import array_of
from autobit.core.layout import Array, Shape
from autobit.core.shapes import as_int, wrap_dim
from autobit.dispatch import Op
from autobit.ops.axis import numpy_keywords
from autobit.ops.elementary import log_of_sum
from autobit.ops.extrema import Picked, check_ordered, deliver_picked
from autobit.ops.reductions import (
    Reduction,
    in_dtype,
    narrowed,
    reduced_dims,
    total_dtype,
    widened,
    with_kept_dims,
)
from autobit.ops.selection import WHERE
from autobit.ops.softmax import SHIFTED_EXP
from autobit.ops.views import along
from autobit.ops.writes import Out, deliver, in_place

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["cummax", "cummin", "cumprod", "cumsum", "logcumsumexp", "prod"]


def _scan_with(ufunc: np.ufunc) -> Callable[..., Array]:
    def kernel(x: Array, *, dim: int, step: int) -> Array:
        # In single precision, the rounding errors of a long run would pile up.
        wide = np.promote_types(x.dtype, np.float64) if x.dtype.kind in "fc" else x.dtype
        running, key = np.empty(x.shape, wide), along(dim, slice(None, None, step))
        ufunc.accumulate(x[key], dim, wide, running[key])
        return running.astype(x.dtype, copy=False)

    return kernel


def _shift(x: Array, *, dim: int, by: int, fill: float) -> Array:
    """`x` moved `by` places toward the back, which must not be zero."""
    moved = np.full(x.shape, fill, x.dtype)
    source, target = (slice(-by), slice(by, None)) if by > 0 else (slice(-by, None), slice(by))
    moved[along(dim, target)] = x[along(dim, source)]
    return moved


def _logcumsumexp(x: Array, *, dim: int) -> Array:
    if x.dtype.kind == "f":
        return _scan_with(np.logaddexp)(x, dim=dim, step=1)
    running = x.astype(np.complex128, order="C")
    steps = running.swapaxes(0, dim)[..., None]
    for place in range(1, len(steps)):
        steps[place] = log_of_sum(steps[place], steps[place - 1])
    return running.astype(x.dtype, copy=False)


def _arg_running_extreme(x: Array, *, dim: int, largest: bool) -> Array:
    is_record = (x == (np.maximum if largest else np.minimum).accumulate(x, dim)) | np.isnan(x)
    places = np.arange(x.shape[dim]).reshape(-1, *[1] * (x.ndim - dim - 1))
    return np.ascontiguousarray(np.maximum.accumulate(is_record * places, dim))


def _carried_back(grad: Tensor, x: Tensor, dim: int, step: int) -> Tensor:
    """Solves `later[i] = grad[i] + conj(x[i + 1]) * later[i + 1]`, doubling the reach in turn."""
    later, reach = grad, 1
    factors = SHIFT(x.conj(), dim=dim, by=-step, fill=0)
    while reach < x._array.shape[dim]:
        later = later.addcmul(factors, SHIFT(later, dim=dim, by=-step * reach, fill=0))
        factors = factors * SHIFT(factors, dim=dim, by=-step * reach, fill=0)
        reach *= 2
    return later


def _cumprod_rule(grad: Tensor, x: Tensor, out: Tensor, dim: int, step: int) -> Tensor:
    return SHIFT(out, dim=dim, by=step, fill=1).conj() * _carried_back(grad, x, dim, step)


def _logcumsumexp_rule(grad: Tensor, x: Tensor, out: Tensor, dim: int) -> Tensor:
    # Each total is shared between its new term and the total before. Terms of -inf get nothing.
    total = WHERE(out.real == -math.inf, 0, out)
    inherited = SHIFTED_EXP(SHIFT(out, dim=dim, by=1, fill=-math.inf), total)
    return SHIFTED_EXP(x, total).conj() * _carried_back(grad, inherited, dim, 1)


def _prod_rule(grad: Tensor, x: Tensor, dims: Shape) -> Tensor:
    shape = x._array.shape
    factors, dim = (x, dims[0]) if len(dims) == 1 else (x.reshape(-1), 0)
    before, after = (
        SHIFT(CUMPROD(factors, dim=dim, step=step), dim=dim, by=step, fill=1) for step in (1, -1)
    )
    return with_kept_dims(grad, shape, dims) * (before * after).reshape(shape).conj()


SHIFT: Op = Op("shift", _shift, [lambda grad, dim, by: SHIFT(grad, dim=dim, by=-by, fill=0)])
CUMSUM: Op = Op(
    "cumsum", _scan_with(np.add), [lambda grad, dim, step: CUMSUM(grad, dim=dim, step=-step)]
)
CUMPROD = Op("cumprod", _scan_with(np.multiply), [_cumprod_rule])
LOGCUMSUMEXP = Op("logcumsumexp", _logcumsumexp, [_logcumsumexp_rule])
ARG_RUNNING_EXTREME = Op("arg_running_extreme", _arg_running_extreme, ())
PROD = Reduction("prod", np.multiply, _prod_rule)


def _scan(op: Op, input: Tensor, dim: int, dtype: dtypes.dtype | None, out: Out) -> Tensor:
    input = in_dtype(op.name, input, dtype)
    dim = wrap_dim(op.name, dim, input._array.ndim)
    terms = input.to(total_dtype(input, dtype))
    return deliver(op.name, op(terms, dim=dim, step=1) if terms.ndim else terms.clone(), out)


@numpy_keywords
def cumsum(
    input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None, out: Out = None
) -> Tensor:
    """The running sum along `dim`. Bools and integers sum to int64."""
    return _scan(CUMSUM, input, dim, dtype, out)


@numpy_keywords
def cumprod(
    input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None, out: Out = None
) -> Tensor:
    """The running product along `dim`. Bools and integers multiply to int64."""
    return _scan(CUMPROD, input, dim, dtype, out)


@numpy_keywords
def logcumsumexp(input: Tensor, dim: int, *, out: Out = None) -> Tensor:
    """`log(cumsum(exp(input)))` along `dim`, without overflow."""
    dim = wrap_dim("logcumsumexp", dim, array_of("logcumsumexp", input).ndim)
    if not dtypes.is_inexact(input._dtype):
        raise NotImplementedError(f"logcumsumexp: got {input._dtype}; convert it with .float()")
    return deliver(
        "logcumsumexp", LOGCUMSUMEXP(input, dim=dim) if input.ndim else input.clone(), out
    )


def _running_extreme(op: str, input: Tensor, dim: int, out: Sequence[Tensor] | None) -> Picked:
    check_ordered(op, input)
    dim = wrap_dim(op, dim, input.ndim)
    if input.ndim:
        indices = ARG_RUNNING_EXTREME(input, dim=dim, largest=op == "cummax")
    else:
        indices = input.new_zeros((), dtype=dtypes.int64)
    return deliver_picked(op, input.gather(dim, indices), indices, out)


@numpy_keywords
def cummax(input: Tensor, dim: int, *, out: Sequence[Tensor] | None = None) -> Picked:
    """`(values, indices)` of the largest element so far along `dim`; of tied ones, the latest."""
    return _running_extreme("cummax", input, dim, out)


@numpy_keywords
def cummin(input: Tensor, dim: int, *, out: Sequence[Tensor] | None = None) -> Picked:
    """`(values, indices)` of the smallest element so far along `dim`; of tied ones, the latest."""
    return _running_extreme("cummin", input, dim, out)


@numpy_keywords
def prod(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Out = None,
) -> Tensor:
    """The product over one dimension, or all. Bools and integers multiply to int64."""
    dims = reduced_dims("prod", input, None if dim is None else as_int("prod", "dim", dim))
    input = in_dtype("prod", input, dtype)
    factors = widened(input)
    product = PROD(factors, dims=dims, keepdim=bool(keepdim), dtype=total_dtype(factors, dtype))
    return deliver("prod", narrowed(product, input), out)


class Methods:
    cummax = cummax
    cummin = cummin
    cumprod = cumprod
    cumprod_ = in_place(cumprod)
    cumsum = cumsum
    cumsum_ = in_place(cumsum)
    logcumsumexp = logcumsumexp
    prod = prod
