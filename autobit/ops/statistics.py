"""Means and spreads: reductions that are a sum with steps before and after."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Shape
from autobit.core.shapes import Dims
from autobit.dispatch import FusedOp
from autobit.ops.axis import numpy_keywords
from autobit.ops.pointwise import Pointwise, Typing
from autobit.ops.reductions import (
    SUM,
    in_dtype,
    narrowed,
    reduced_count,
    reduced_dims,
    spread,
    widened,
    with_kept_dims,
)
from autobit.ops.selection import WHERE
from autobit.ops.views import SLICE
from autobit.ops.writes import Out, deliver

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["mean", "nanmean", "std", "std_mean", "var", "var_mean"]


def check_inexact(op: str, input: Tensor) -> None:
    if not dtypes.is_inexact(input._dtype):
        raise RuntimeError(
            f"{op}: got {input._dtype}, but it takes floating point or complex tensors; "
            "convert it with .float()"
        )


def total(x: Tensor, dims: Shape, keepdim: bool) -> Tensor:
    return SUM(x, dims=dims, keepdim=keepdim, dtype=x._dtype)


def _mean(x: Tensor, *, dims: Shape, keepdim: bool) -> Tensor:
    return narrowed(total(widened(x), dims, keepdim) / reduced_count(x._array.shape, dims), x)


MEAN = FusedOp(
    "mean",
    _mean,
    [lambda grad, x_shape, dims: spread(grad / reduced_count(x_shape, dims), x_shape, dims)],
)


@numpy_keywords
def mean(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Out = None,
) -> Tensor:
    """The mean over some dimensions, or all. That of no elements is NaN."""
    dims, input = reduced_dims("mean", input, dim), in_dtype("mean", input, dtype)
    check_inexact("mean", input)
    return deliver("mean", MEAN(input, dims=dims, keepdim=bool(keepdim)), out)


@numpy_keywords
def nanmean(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Out = None,
) -> Tensor:
    """The mean of the elements that are not NaN."""
    dims, input = reduced_dims("nanmean", input, dim), in_dtype("nanmean", input, dtype)
    check_inexact("nanmean", input)
    result = widened(input).nansum(dims, keepdim) / (input == input).sum(dims, keepdim)
    return deliver("nanmean", narrowed(result, input), out)


def safe_divisor(divisor: Tensor) -> Tensor:
    """A divisor with ones for its zeros, so that no derivative of a masked quotient is NaN."""
    return WHERE(divisor == 0, 1, divisor)


SQUARED_MAGNITUDE = Pointwise(
    "squared_magnitude",
    lambda x: x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x,
    Typing(result="real"),
    lambda grad, x: (2 * grad) * x,
)
# The root of a sum of squares has a kink at zero, where zero is a subgradient.
ROOT = Pointwise(
    "root_of_squares",
    np.sqrt,
    Typing("f"),
    lambda grad, out: WHERE(out == 0, 0, grad / (2 * safe_divisor(out))),
)


def _deviations(x: Tensor, dims: Shape) -> Tensor:
    # Measuring from one of the elements gives equal elements no spread at all, despite rounding.
    first = tuple(slice(1) if dim in dims else slice(None) for dim in range(x._array.ndim))
    shifted = x - SLICE(x.detach(), key=(*first, ...))
    return shifted - MEAN(shifted, dims=dims, keepdim=True)


def _variance(x: Tensor, *, dims: Shape, keepdim: bool, freedom: float) -> Tensor:
    return total(SQUARED_MAGNITUDE(_deviations(x, dims)), dims, keepdim) / freedom


def _variance_rule(grad: Tensor, x: Tensor, dims: Shape, freedom: float) -> Tensor:
    return with_kept_dims(grad / (freedom / 2), x._array.shape, dims) * _deviations(x, dims)


VARIANCE = FusedOp("var", _variance, [_variance_rule])


def _dispersion(
    op: str,
    input: Tensor,
    dim: Dims | None,
    unbiased: bool | None,
    keepdim: bool,
    correction: float | None,
) -> tuple[Tensor, Shape]:
    """The result of `var` or `std`, whichever `op` starts with, and the dimensions reduced."""
    if isinstance(dim, bool) and unbiased is None:
        dim, unbiased = None, dim
    if correction is None:
        correction = 1 if unbiased is None else int(unbiased)
    elif unbiased is not None:
        raise TypeError(f"{op}: got both unbiased and correction; pass only correction")
    dims = reduced_dims(op, input, dim)
    check_inexact(op, input)
    count = reduced_count(input._array.shape, dims)
    if count <= correction:
        warnings.warn(
            f"{op}: {count} elements with correction={correction} leave no degrees of freedom; "
            "pass a smaller correction",
            stacklevel=4,
        )
    freedom = max(count - correction, 0)
    variance = VARIANCE(widened(input), dims=dims, keepdim=bool(keepdim), freedom=freedom)
    return narrowed(ROOT(variance) if op.startswith("std") else variance, input), dims


@numpy_keywords
def var(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Out = None,
) -> Tensor:
    """The squared distances from the mean, summed and divided by `count - correction`.

    The correction is 1 by default; `unbiased=False` is an older way to write 0.
    """
    return deliver("var", _dispersion("var", input, dim, unbiased, keepdim, correction)[0], out)


@numpy_keywords
def std(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Out = None,
) -> Tensor:
    """The square root of `var`. Where it is zero, so is its gradient."""
    return deliver("std", _dispersion("std", input, dim, unbiased, keepdim, correction)[0], out)


@numpy_keywords
def var_mean(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean` over the same dimensions."""
    variance, dims = _dispersion("var_mean", input, dim, unbiased, keepdim, correction)
    return variance, mean(input, dims, keepdim)


@numpy_keywords
def std_mean(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`std` and `mean` over the same dimensions."""
    deviation, dims = _dispersion("std_mean", input, dim, unbiased, keepdim, correction)
    return deviation, mean(input, dims, keepdim)


class Methods:
    mean = mean
    nanmean = nanmean
    std = std
    var = var
