"""Exponentials normalised along a dimension, with the largest subtracted so that none overflows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from autobit.core import dtypes
from autobit.core.deferring import deferrable
from autobit.core.layout import Shape
from autobit.core.shapes import Dims, as_int
from autobit.dispatch import FusedOp
from autobit.ops.copies.writes import Out, deliver
from autobit.ops.pointwise.kind import ANY, Pointwise
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.reductions.extrema import AMAX
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.ops.reductions.sums import (
    SUM,
    in_dtype,
    narrowed,
    reduced_dims,
    widened,
    with_kept_dims,
)

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["log_softmax", "logsumexp", "softmax"]

SHIFTED_EXP = Pointwise(
    "shifted_exp", lambda x, shift: np.exp(x - shift), ANY, lambda out: out, lambda out: -out
)
# `x / total`, but `x` where the total of some weights is zero or NaN, which they then show alone.
OVER_TOTAL: Pointwise = Pointwise(
    "over_total",
    lambda x, total: np.where(abs(total) > 0, x / total, x),
    ANY,
    lambda grad, total: OVER_TOTAL(grad, total.conj()),
    lambda grad, out, total: OVER_TOTAL(-grad * out.conj(), total.conj()),
)
# Subtracting one at a time keeps a small logarithm from vanishing into a large peak.
_LOG_SHARE = Pointwise("log_share", lambda x, peak, log_total: x - peak - log_total, ANY)
_SOFTMAX_BACKWARD = Pointwise(
    "softmax_backward",
    lambda g, share, mean: share * (g - mean),
    ANY,
    lambda share: share,
    lambda g, mean: g - mean,
    lambda share: -share,
)
_LOG_SOFTMAX_BACKWARD = Pointwise(
    "log_softmax_backward",
    lambda g, log_share, total: g - np.exp(log_share) * total,
    ANY,
    lambda grad: grad,
    lambda log_share, total: -log_share.exp() * total,
    lambda log_share: -log_share.exp(),
)


def _total(x: Tensor, dims: Shape) -> Tensor:
    return SUM(x, dims=dims, keepdim=True, dtype=x._dtype)


def _softmax(x: Tensor, *, dims: Shape) -> Tensor:
    scores = widened(x).contiguous()
    weights = SHIFTED_EXP(scores, AMAX(scores, dims=dims, keepdim=True, dtype=scores._dtype))
    return narrowed(weights / _total(weights, dims), x)


def _log_softmax(x: Tensor, *, dims: Shape) -> Tensor:
    scores = widened(x).contiguous()
    peak = AMAX(scores, dims=dims, keepdim=True, dtype=scores._dtype)
    return narrowed(_LOG_SHARE(scores, peak, _total(SHIFTED_EXP(scores, peak), dims).log()), x)


SOFTMAX = FusedOp(
    "softmax",
    _softmax,
    [lambda grad, out, dims: _SOFTMAX_BACKWARD(grad, out, _total(grad * out, dims))],
)
LOG_SOFTMAX = FusedOp(
    "log_softmax",
    _log_softmax,
    [lambda grad, out, dims: _LOG_SOFTMAX_BACKWARD(grad, out, _total(grad, dims))],
)


def _normalise(
    op: FusedOp, input: Tensor, dim: int, dtype: dtypes.dtype | None, out: Out
) -> Tensor:
    input = in_dtype(op.name, input, dtype)
    if not input._dtype.is_floating_point:
        raise NotImplementedError(
            f"{op.name}: got {input._dtype}; pass a floating-point tensor, or dtype=autobit.float32"
        )
    dims = reduced_dims(op.name, input, as_int(op.name, "dim", dim))
    return deliver(op.name, op(input, dims=dims), out)


@deferrable
@numpy_keywords
def softmax(
    input: Tensor, dim: int, dtype: dtypes.dtype | None = None, *, out: Out = None
) -> Tensor:
    """`exp(input)`, scaled to sum to 1 along `dim`. With `dtype`, the input is converted first."""
    return _normalise(SOFTMAX, input, dim, dtype, out)


@deferrable
@numpy_keywords
def log_softmax(
    input: Tensor, dim: int, dtype: dtypes.dtype | None = None, *, out: Out = None
) -> Tensor:
    """The logarithm of `softmax`, accurate even where that would round to zero."""
    return _normalise(LOG_SOFTMAX, input, dim, dtype, out)


def _logsumexp(x: Tensor, *, dims: Shape, keepdim: bool) -> Tensor:
    real = x.real
    peak = AMAX(real, dims=dims, keepdim=keepdim, dtype=real._dtype)
    peak = WHERE(peak.isinf(), 0, peak)
    weights = SHIFTED_EXP(x, with_kept_dims(peak, x._layout.shape, dims))
    return SUM(weights, dims=dims, keepdim=keepdim, dtype=x._dtype).log() + peak


def _logsumexp_rule(grad: Tensor, x: Tensor, out: Tensor, dims: Shape) -> Tensor:
    # Where every term is masked with -inf, each gets the weight exp(-inf - 0) = 0.
    level = out.detach().real
    shift = with_kept_dims(WHERE(level == -math.inf, 0, level), x._layout.shape, dims)
    # The weights sum to 1 only as far as `out` is exact, and beside -1e9 it loses all of log(n).
    weights = SHIFTED_EXP(x, shift).conj()
    return OVER_TOTAL(with_kept_dims(grad, x._layout.shape, dims), _total(weights, dims)) * weights


LOGSUMEXP = FusedOp("logsumexp", _logsumexp, [_logsumexp_rule])


@deferrable
@numpy_keywords
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False, *, out: Out = None) -> Tensor:
    """`log(sum(exp(input)))`, without overflow. Terms of -inf get no gradient, even if all are."""
    dims = reduced_dims("logsumexp", input, dim)
    if not dtypes.is_inexact(input._dtype):
        input = input.to(dtypes.get_default_dtype())
    result = LOGSUMEXP(widened(input), dims=dims, keepdim=bool(keepdim))
    return deliver("logsumexp", narrowed(result, input), out)


class Methods:
    log_softmax = log_softmax
    logsumexp = logsumexp
    softmax = softmax
