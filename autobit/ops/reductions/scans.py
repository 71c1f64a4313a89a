"""Running sums, products and extremes, and the whole product, whose gradient is made of scans.

A scan's `step` is 1 when it runs from the front, and -1 from the back. No rule divides by an
element, so gradients of every order are right where elements are zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from autobit.core import dtypes
from autobit.core.autocast import in_float32
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.layout import Array, Shape
from autobit.core.modes import autocasting
from autobit.core.shapes import as_int, wrap_dim
from autobit.dispatch import Op
from autobit.ops.copies.writes import Out, deliver, in_place
from autobit.ops.layers.softmax import OVER_TOTAL, SHIFTED_EXP
from autobit.ops.pointwise.double_precision import doubled
from autobit.ops.pointwise.elementary import log_of_sum
from autobit.ops.pointwise.kind import FLOATING, Pointwise, Typing
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.reductions.extrema import Picked, check_ordered, deliver_picked
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.ops.reductions.sums import (
    Reduction,
    WideReduction,
    in_dtype,
    reduced_dims,
    total_dtype,
    with_kept_dims,
)
from autobit.ops.shape_rules import indices_of, row_major
from autobit.ops.views.dimensions import along
from autobit.targets.numpy import wide_folds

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


# A factor of zero outweighs one that has overflowed.
_TIMES: Pointwise = Pointwise(
    "product_unless_zero",
    lambda x, y: np.where((x == 0) | (y == 0), 0, x * y),
    FLOATING,
    lambda grad, y: _TIMES(grad, y.conj()),
    lambda grad, x: _TIMES(grad, x.conj()),
)
_LOG_SIZE = Pointwise("log_size", wide_folds.log_size, Typing("fc", result="real"))
_SCALED: Pointwise = Pointwise(
    "times_power_of_two",
    wide_folds.times_power_of_two,
    FLOATING,
    lambda grad, power: _SCALED(grad, power),
    None,
)


def _carried(terms: Tensor, factors: Tensor, dim: int, step: int) -> Tensor:
    """Solves `total[i] = terms[i] + factors[i] * total[i - step]`, doubling the reach in turn."""
    total, reach = terms, 1
    while reach < terms._layout.shape[dim]:
        total = total + _TIMES(factors, SHIFT(total, dim=dim, by=step * reach, fill=0))
        factors = _TIMES(factors, SHIFT(factors, dim=dim, by=step * reach, fill=0))
        reach *= 2
    return total


def _carried_back(grad: Tensor, factors: Tensor, dim: int, step: int) -> Tensor:
    """The adjoint of `_carried`."""
    return _carried(grad, SHIFT(factors.conj(), dim=dim, by=-step, fill=0), dim, -step)


def _cumprod_rule(grad: Tensor, x: Tensor, dim: int, step: int) -> Tensor:
    # The product of a stretch in the middle may lie far outside the range of the results.
    x = doubled(x)
    before = SHIFT(CUMPROD(x, dim=dim, step=step), dim=dim, by=step, fill=1)
    return _TIMES(before.conj(), _carried_back(doubled(grad), x, dim, step))


def _logcumsumexp_rule(grad: Tensor, x: Tensor, out: Tensor, dim: int) -> Tensor:
    # Each sum is measured in units of exp(level), and summed anew, as `out` may be too coarse to
    # tell its terms apart. Terms of -inf get nothing.
    reached = out.detach().real
    level = WHERE(reached == -math.inf, 0, reached)
    inherited = SHIFTED_EXP(SHIFT(reached, dim=dim, by=1, fill=-math.inf), level)
    terms = SHIFTED_EXP(x, level)
    share = OVER_TOTAL(grad, _carried(terms, inherited, dim, 1).conj())
    return terms.conj() * _carried_back(share, inherited, dim, 1)


def _prod_rule(grad: Tensor, x: Tensor, dims: Shape) -> Tensor:
    shape = x._layout.shape
    factors, dim = (doubled(x), dims[0]) if len(dims) == 1 else (doubled(x).reshape(-1), 0)
    # Powers of two are taken out of the factors, such that the running product stays near 1.
    running = CUMSUM(_LOG_SIZE(factors.detach()), dim=dim, step=1).round()
    powers = running - SHIFT(running, dim=dim, by=1, fill=0)
    factors = _SCALED(factors, -powers)
    before, after = (
        SHIFT(CUMPROD(factors, dim=dim, step=step), dim=dim, by=step, fill=1) for step in (1, -1)
    )
    scaled = with_kept_dims(grad, shape, dims) * (before * after).reshape(shape).conj()
    return _SCALED(scaled, (powers.sum(dim, True) - powers).reshape(shape))


SHIFT: Op = Op(
    "shift",
    _shift,
    [lambda grad, dim, by: SHIFT(grad, dim=dim, by=-by, fill=0)],
    shape=row_major,
    can_fail=False,
    dim_params=("dim",),
    lowering="scans.shift",
)
CUMSUM: Op = Op(
    "cumsum",
    _scan_with(np.add),
    [lambda grad, dim, step: CUMSUM(grad, dim=dim, step=-step)],
    shape=row_major,
    can_fail=False,
    linear="first",
    dim_params=("dim",),
    lowering="scans.running_total",
)
CUMPROD = Op(
    "cumprod",
    _scan_with(np.multiply),
    [_cumprod_rule],
    shape=row_major,
    can_fail=False,
    dim_params=("dim",),
    lowering="scans.running_total",
)
LOGCUMSUMEXP = Op(
    "logcumsumexp",
    _logcumsumexp,
    [_logcumsumexp_rule],
    shape=row_major,
    can_fail=False,
    dim_params=("dim",),
    lowering="scans.running_total",
)
ARG_RUNNING_EXTREME = Op(
    "arg_running_extreme",
    _arg_running_extreme,
    (),
    shape=lambda x, **params: indices_of(x.shape),
    can_fail=False,
    dim_params=("dim",),
    lowering="scans.arg_running_extreme",
)
PROD = WideReduction("prod", wide_folds.PRODUCT, _prod_rule)
INTEGER_PROD = Reduction("integer_prod", np.multiply)


def _scan(op: Op, input: Tensor, dim: int, dtype: dtypes.dtype | None, out: Out) -> Tensor:
    input = in_dtype(op.name, input, dtype)
    dim = wrap_dim(op.name, dim, input._layout.ndim)
    terms = input.to(total_dtype(input, dtype))
    return deliver(op.name, op(terms, dim=dim, step=1) if terms.ndim else terms.clone(), out)


@deferrable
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
    dim = wrap_dim("logcumsumexp", dim, layout_of("logcumsumexp", input).ndim)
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
    if autocasting and out is None:
        (input,) = in_float32(input)
    dims = reduced_dims("prod", input, None if dim is None else as_int("prod", "dim", dim))
    input = in_dtype("prod", input, dtype)
    if dtypes.is_inexact(input._dtype):
        return deliver("prod", PROD(input, dims=dims, keepdim=bool(keepdim), divisor=1), out)
    product = INTEGER_PROD(input, dims=dims, keepdim=bool(keepdim), dtype=total_dtype(input, dtype))
    return deliver("prod", product, out)


class Methods:
    cummax = cummax
    cummin = cummin
    cumprod = cumprod
    cumprod_ = in_place(cumprod)
    cumsum = cumsum
    cumsum_ = in_place(cumsum)
    logcumsumexp = logcumsumexp
    prod = prod
