"""Means, spreads and norms: reductions that are a sum with steps before and after."""

from __future__ import annotations

import math
import numbers
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import TensorBase
from autobit.core.layout import Shape
from autobit.core.shapes import Dims
from autobit.dispatch import FusedOp
from autobit.ops.extrema import AMAX, amax, amin
from autobit.ops.pointwise import Pointwise, Typing
from autobit.ops.reductions import (
    SUM,
    in_dtype,
    narrowed,
    numpy_keywords,
    reduced_dims,
    spread,
    widened,
    with_kept_dims,
)
from autobit.ops.selection import WHERE
from autobit.ops.softmax import SHIFTED_EXP
from autobit.ops.views import SLICE
from autobit.ops.writes import Out, deliver

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["logsumexp", "mean", "norm", "std", "std_mean", "var", "var_mean"]


def _check_inexact(op: str, input: Tensor) -> None:
    if not dtypes.is_inexact(input._dtype):
        raise RuntimeError(
            f"{op}: got {input._dtype}, but it takes floating point or complex tensors; "
            "convert it with .float()"
        )


def _count(shape: Shape, dims: Shape) -> int:
    return math.prod([shape[dim] for dim in dims])


def _total(x: Tensor, dims: Shape, keepdim: bool) -> Tensor:
    return SUM(x, dims=dims, keepdim=keepdim, dtype=x._dtype)


def _mean(x: Tensor, *, dims: Shape, keepdim: bool) -> Tensor:
    return narrowed(_total(widened(x), dims, keepdim) / _count(x._array.shape, dims), x)


MEAN = FusedOp(
    "mean", _mean, [lambda grad, x_shape, dims: spread(grad / _count(x_shape, dims), x_shape, dims)]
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
    count = _count(input._array.shape, dims)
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

    With `p=0` it counts the nonzero elements. The gradient at the origin is zero.
    """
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
    if p == "nuc":
        raise NotImplementedError("norm: p='nuc' needs singular values; pass a number or 'fro'")
    if not isinstance(p, numbers.Real):
        raise RuntimeError(f"norm: p is {p!r}; pass a real number or 'fro'")
    return float(p)


def _logsumexp(x: Tensor, *, dims: Shape, keepdim: bool) -> Tensor:
    real = x.real
    peak = AMAX(real, dims=dims, keepdim=keepdim, dtype=real._dtype)
    peak = WHERE(peak.isinf(), 0, peak)
    weights = SHIFTED_EXP(x, with_kept_dims(peak, x._array.shape, dims))
    return _total(weights, dims, keepdim).log() + peak


def _logsumexp_rule(grad: Tensor, x: Tensor, out: Tensor, dims: Shape) -> Tensor:
    # Where every term is masked with -inf, each gets the weight exp(-inf - 0) = 0.
    shift = with_kept_dims(WHERE(out.real == -math.inf, 0, out), x._array.shape, dims)
    return with_kept_dims(grad, x._array.shape, dims) * SHIFTED_EXP(x, shift).conj()


LOGSUMEXP = FusedOp("logsumexp", _logsumexp, [_logsumexp_rule])


@numpy_keywords
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False, *, out: Out = None) -> Tensor:
    """`log(sum(exp(input)))`, without overflow. Terms of -inf get no gradient, even if all are."""
    dims = reduced_dims("logsumexp", input, dim)
    if not dtypes.is_inexact(input._dtype):
        input = input.to(dtypes.get_default_dtype())
    result = LOGSUMEXP(widened(input), dims=dims, keepdim=bool(keepdim))
    return deliver("logsumexp", narrowed(result, input), out)


class Methods:
    logsumexp = logsumexp
    mean = mean
    norm = norm
    std = std
    var = var
