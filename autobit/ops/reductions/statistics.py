"""Means and spreads: reductions that are a sum with steps before and after."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.deferring import deferrable
from autobit.core.events import warn
from autobit.core.layout import Shape
from autobit.core.shapes import Dims
from autobit.dispatch import FusedOp
from autobit.ir.scalar.expression import make_complex
from autobit.ops.copies.writes import Out, deliver
from autobit.ops.pointwise.double_precision import doubled
from autobit.ops.pointwise.kind import Pointwise, Typing
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.ops.reductions.sums import (
    SUM,
    WideReduction,
    in_dtype,
    narrowed,
    reduced_count,
    reduced_dims,
    spread,
    widened,
    with_kept_dims,
)
from autobit.ops.views.dimensions import SLICE
from autobit.targets.numpy import wide_folds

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


MEAN = WideReduction(
    "mean",
    wide_folds.MEAN,
    lambda grad, x_shape, dims, divisor: spread(grad / divisor, x_shape, dims),
    linear="first",
)


def _mean(x: Tensor, dims: Shape, keepdim: bool) -> Tensor:
    return MEAN(x, dims=dims, keepdim=keepdim, divisor=reduced_count(x._layout.shape, dims))


@deferrable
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
    return deliver("mean", _mean(input, dims, bool(keepdim)), out)


@numpy_keywords
@deferrable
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
    result = doubled(input).nansum(dims, keepdim) / (input == input).sum(dims, keepdim)
    return deliver("nanmean", result.to(input._dtype), out)


def safe_divisor(divisor: Tensor) -> Tensor:
    """A divisor with ones for its zeros, so that no derivative of a masked quotient is NaN."""
    return WHERE(divisor == 0, 1, divisor)


def _share(x: Any, size: Any) -> Any:
    size = np.where(size.real == 0, np.inf, size.real)
    return make_complex(x.real / size, x.imag / size) if x.dtype.kind == "c" else x / size


# `x / size` for a real `size`. A norm has a kink where that is zero, and zero is a subgradient.
_SHARE: Pointwise = Pointwise(
    "share_of_norm",
    _share,
    Typing("fc"),
    lambda grad, size: _SHARE(grad, size),
    lambda grad, out, size: -_SHARE(grad * out.conj(), size),
)


def _root_rule(grad: Tensor, x: Tensor, out: Tensor, dims: Shape, divisor: float) -> Tensor:
    grad, out = (with_kept_dims(reduced, x._layout.shape, dims) for reduced in (grad, out))
    return (grad if divisor == 1 else grad / divisor) * _SHARE(x, out)


def _square_rule(grad: Tensor, x: Tensor, dims: Shape, divisor: float) -> Tensor:
    return with_kept_dims(grad / (divisor / 2), x._layout.shape, dims) * x


# The sum of the squared magnitudes over `divisor`, and the root of that.
MEAN_SQUARE = WideReduction("mean_square", wide_folds.MEAN_SQUARE, _square_rule)
ROOT_MEAN_SQUARE = WideReduction("root_mean_square", wide_folds.ROOT_MEAN_SQUARE, _root_rule)


def _half_gap(x: Any, y: Any) -> Any:
    return 0.5 * x - 0.5 * y


HALF_GAP = Pointwise("half_gap", _half_gap, Typing("fc"), lambda: 0.5, lambda: -0.5)


def _half_deviations(x: Tensor, dims: Shape) -> Tensor:
    """Half the distances from the mean, since the whole ones need not fit the dtype."""
    # Measuring from one of the elements gives equal elements no spread at all, despite rounding.
    first = tuple(slice(1) if dim in dims else slice(None) for dim in range(x._layout.ndim))
    shifted = HALF_GAP(x, SLICE(x.detach(), key=(*first, ...)))
    return shifted - _mean(shifted, dims, True)


def _of_deviations(fold: WideReduction) -> Callable[..., Tensor]:
    def kernel(x: Tensor, *, dims: Shape, keepdim: bool, freedom: float) -> Tensor:
        return fold(_half_deviations(x, dims), dims=dims, keepdim=keepdim, divisor=freedom / 4)

    return kernel


# Deviations sum to zero, so the mean's own slope drops out of both rules.
VARIANCE = FusedOp(
    "var",
    _of_deviations(MEAN_SQUARE),
    [
        lambda grad, x, dims, freedom: _square_rule(
            grad, _half_deviations(x, dims), dims, freedom / 2
        )
    ],
)
DEVIATION = FusedOp(
    "std",
    _of_deviations(ROOT_MEAN_SQUARE),
    [
        lambda grad, x, out, dims, freedom: _root_rule(
            grad, _half_deviations(x, dims), out, dims, freedom / 2
        )
    ],
)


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
    count = reduced_count(input._layout.shape, dims)
    if count <= correction:
        warn(
            f"{op}: {count} elements with correction={correction} leave no degrees of freedom; "
            "pass a smaller correction"
        )
    freedom = max(count - correction, 0)
    spread_of = DEVIATION if op.startswith("std") else VARIANCE
    result = spread_of(widened(input), dims=dims, keepdim=bool(keepdim), freedom=freedom)
    return narrowed(result, input), dims


@deferrable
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


@deferrable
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
