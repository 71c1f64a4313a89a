"""Means, spreads and norms: reductions that are a sum with steps before and after."""

from __future__ import annotations

import math
import numbers
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import TensorBase, array_of
from autobit.core.layout import Shape
from autobit.core.shapes import Dims, wrap_dim
from autobit.dispatch import FusedOp
from autobit.ops.creation import as_real
from autobit.ops.extrema import amax, amin
from autobit.ops.matrix_methods import from_linalg
from autobit.ops.pointwise import Pointwise, Typing
from autobit.ops.reductions import (
    SUM,
    in_dtype,
    narrowed,
    numpy_keywords,
    reduced_count,
    reduced_dims,
    spread,
    widened,
    with_kept_dims,
)
from autobit.ops.selection import WHERE
from autobit.ops.views import SLICE
from autobit.ops.writes import Out, deliver, in_place

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["mean", "nanmean", "norm", "renorm", "std", "std_mean", "var", "var_mean"]


def _check_inexact(op: str, input: Tensor) -> None:
    if not dtypes.is_inexact(input._dtype):
        raise RuntimeError(
            f"{op}: got {input._dtype}, but it takes floating point or complex tensors; "
            "convert it with .float()"
        )


def _total(x: Tensor, dims: Shape, keepdim: bool) -> Tensor:
    return SUM(x, dims=dims, keepdim=keepdim, dtype=x._dtype)


def _mean(x: Tensor, *, dims: Shape, keepdim: bool) -> Tensor:
    return narrowed(_total(widened(x), dims, keepdim) / reduced_count(x._array.shape, dims), x)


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
    _check_inexact("mean", input)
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
    _check_inexact("nanmean", input)
    result = widened(input).nansum(dims, keepdim) / (input == input).sum(dims, keepdim)
    return deliver("nanmean", narrowed(result, input), out)


def _nonzero(divisor: Tensor) -> Tensor:
    """A divisor with ones for its zeros, so that no derivative of a masked quotient is NaN."""
    return WHERE(divisor == 0, 1, divisor)


_SQUARED_MAGNITUDE = Pointwise(
    "squared_magnitude",
    lambda x: x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x,
    Typing(result="real"),
    lambda grad, x: (2 * grad) * x,
)
# The root of a sum of squares has a kink at zero, where zero is a subgradient.
_ROOT = Pointwise(
    "root_of_squares",
    np.sqrt,
    Typing("f"),
    lambda grad, out: WHERE(out == 0, 0, grad / (2 * _nonzero(out))),
)


def _deviations(x: Tensor, dims: Shape) -> Tensor:
    # Measuring from one of the elements gives equal elements no spread at all, despite rounding.
    first = tuple(slice(1) if dim in dims else slice(None) for dim in range(x._array.ndim))
    shifted = x - SLICE(x.detach(), key=(*first, ...))
    return shifted - MEAN(shifted, dims=dims, keepdim=True)


def _variance(x: Tensor, *, dims: Shape, keepdim: bool, freedom: float) -> Tensor:
    return _total(_SQUARED_MAGNITUDE(_deviations(x, dims)), dims, keepdim) / freedom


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
    _check_inexact(op, input)
    count = reduced_count(input._array.shape, dims)
    if count <= correction:
        warnings.warn(
            f"{op}: {count} elements with correction={correction} leave no degrees of freedom; "
            "pass a smaller correction",
            stacklevel=4,
        )
    freedom = max(count - correction, 0)
    variance = VARIANCE(widened(input), dims=dims, keepdim=bool(keepdim), freedom=freedom)
    return narrowed(_ROOT(variance) if op.startswith("std") else variance, input), dims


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


def _p_norm_rule(grad: Tensor, x: Tensor, out: Tensor, dims: Shape, p: float) -> Tensor:
    grad, out = (with_kept_dims(reduced, x._array.shape, dims) for reduced in (grad, out))
    share = _nonzero(x.abs()) / _nonzero(out)
    return WHERE((x == 0) | (out == 0), 0, grad * x.sgn() * share ** (p - 1))


P_NORM = FusedOp(
    "p_norm",
    lambda x, *, dims, keepdim, p: _total(x.abs() ** p, dims, keepdim) ** (1 / p),
    [_p_norm_rule],
)


def vector_norm(x: Tensor, p: float, dims: Shape, keepdim: bool) -> Tensor:
    """The p-norm of the elements along `dims`, of a tensor that is not float16."""
    if p == 2:
        return _ROOT(_total(_SQUARED_MAGNITUDE(x), dims, keepdim))
    if p == 1:
        return _total(x.abs(), dims, keepdim)
    if p == 0:
        return _total(WHERE(x.isnan(), 1, x.abs().sign()), dims, keepdim)
    if math.isinf(p):
        return (amax if p > 0 else amin)(x.abs(), dims, keepdim)
    return P_NORM(x, dims=dims, keepdim=keepdim, p=p)


@numpy_keywords
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims | None = None,
    keepdim: bool = False,
    out: Out = None,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """The p-norm of the elements along some dimensions, or all. "fro" is the 2-norm.

    With `p=0` it counts the nonzero elements. The gradient at the origin is zero. "nuc"
    sums the singular values over two dimensions.
    """
    if isinstance(p, str) and p == "nuc":
        matrix_norm = from_linalg("norms", "matrix_norm")
        dims = reduced_dims("norm", input, dim)
        return matrix_norm(input, p, dims, keepdim, dtype=dtype, out=out)
    dims, order = reduced_dims("norm", input, dim), _norm_order(p)
    _check_inexact("norm", input)
    if dtype is not None and dtypes.as_dtype("norm", dtype)._category != input._dtype._category:
        raise RuntimeError(
            f"norm: dtype is {dtype} for a {input._dtype} tensor; pass one of the same kind"
        )
    input = in_dtype("norm", input, dtype)
    result = vector_norm(widened(input), order, dims, bool(keepdim))
    return deliver("norm", narrowed(result, input), out)


def _norm_order(p: Any) -> float:
    if isinstance(p, TensorBase):
        p = p.item()  # type: ignore[attr-defined]
    if p is None or p == "fro":
        return 2.0
    if not isinstance(p, numbers.Real):
        raise RuntimeError(f"norm: p is {p!r}; pass a real number, 'fro' or 'nuc'")
    return float(p)


def renorm(input: Tensor, p: float, dim: int, maxnorm: float, *, out: Out = None) -> Tensor:
    """Each slice along `dim` scaled down, if need be, so that its p-norm is at most `maxnorm`."""
    ndim = array_of("renorm", input).ndim
    _check_inexact("renorm", input)
    p, maxnorm = as_real("renorm", "p", p), as_real("renorm", "maxnorm", maxnorm)
    if ndim < 2 or not (p > 0 and maxnorm >= 0):
        raise RuntimeError(
            f"renorm: got shape {list(input.shape)}, p={p} and maxnorm={maxnorm}; pass at least 2 "
            "dimensions, a positive p, and a maxnorm that is not negative"
        )
    kept, x = wrap_dim("renorm", dim, ndim), widened(input)
    norms = vector_norm(x, p, tuple(other for other in range(ndim) if other != kept), True)
    # The margin keeps a rounded result within the bound.
    scale = WHERE(norms > maxnorm, maxnorm / (norms + 1e-7), 1)
    return deliver("renorm", narrowed(x * scale, input), out)


class Methods:
    mean = mean
    nanmean = nanmean
    norm = norm
    renorm, renorm_ = renorm, in_place(renorm)
    std = std
    var = var
