"""The p-norms of elements. The matrix norms are in `linalg`."""

from __future__ import annotations

import math
import numbers
from typing import TYPE_CHECKING, Any

from autobit.core import dtypes
from autobit.core.base import TensorBase, layout_of
from autobit.core.deferring import deferrable
from autobit.core.layout import Shape
from autobit.core.loading import load_module
from autobit.core.shapes import Dims, wrap_dim
from autobit.dispatch import FusedOp
from autobit.ops.copies.writes import Out, deliver, in_place
from autobit.ops.creation.options import as_real
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.reductions.extrema import AMAX, AMIN, amax, amin
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.ops.reductions.statistics import ROOT_MEAN_SQUARE, check_inexact, safe_divisor, total
from autobit.ops.reductions.sums import (
    in_dtype,
    narrowed,
    reduced_dims,
    widened,
    with_kept_dims,
)

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["norm", "renorm"]


def _p_norm(x: Tensor, *, dims: Shape, keepdim: bool, p: float) -> Tensor:
    sizes = doubled(x).abs()
    if abs(p) <= 1:
        return rounded_to(total(sizes**p, dims, keepdim) ** (1 / p), x._dtype)
    # In units of the element that counts most, no power is above 1.
    unit = (AMAX if p > 0 else AMIN)(sizes, dims=dims, keepdim=keepdim, dtype=sizes._dtype)
    unit = WHERE((unit == 0) | unit.isinf(), 1, unit)
    shares = sizes / with_kept_dims(unit, x._layout.shape, dims)
    return rounded_to(total(shares**p, dims, keepdim) ** (1 / p) * unit, x._dtype)


def _p_norm_rule(grad: Tensor, x: Tensor, out: Tensor, dims: Shape, p: float) -> Tensor:
    grad, out = (with_kept_dims(reduced, x._layout.shape, dims) for reduced in (grad, out))
    x = doubled(x)
    share = safe_divisor(x.abs()) / safe_divisor(doubled(out))
    return WHERE((x == 0) | (out == 0), 0, grad * x.sgn() * share ** (p - 1))


P_NORM = FusedOp("p_norm", _p_norm, [_p_norm_rule])


@deferrable
def vector_norm(x: Tensor, p: float, dims: Shape, keepdim: bool) -> Tensor:
    """The p-norm of the elements along `dims`, of a tensor that is no narrow float."""
    if p == 2:
        return ROOT_MEAN_SQUARE(x, dims=dims, keepdim=keepdim, divisor=1)
    if p == 1:
        return total(x.abs(), dims, keepdim)
    if p == 0:
        return total(WHERE(x.isnan(), 1, x.abs().sign()), dims, keepdim)
    if math.isinf(p):
        return (amax if p > 0 else amin)(x.abs(), dims, keepdim)
    return P_NORM(x, dims=dims, keepdim=keepdim, p=p)


@deferrable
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
        matrix_norm = load_module("autobit.linalg.norms").matrix_norm
        dims = reduced_dims("norm", input, dim)
        return matrix_norm(input, p, dims, keepdim, dtype=dtype, out=out)
    dims, order = reduced_dims("norm", input, dim), _norm_order(p)
    check_inexact("norm", input)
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


@numpy_keywords
def renorm(input: Tensor, p: float, dim: int, maxnorm: float, *, out: Out = None) -> Tensor:
    """Each slice along `dim` scaled down, if need be, so that its p-norm is at most `maxnorm`."""
    ndim = layout_of("renorm", input).ndim
    check_inexact("renorm", input)
    p, maxnorm = as_real("renorm", "p", p), as_real("renorm", "maxnorm", maxnorm)
    if ndim < 2 or not (p > 0 and maxnorm >= 0):
        raise RuntimeError(
            f"renorm: got shape {list(input.shape)}, p={p} and maxnorm={maxnorm}; pass at least 2 "
            "dimensions, a positive p, and a maxnorm that is not negative"
        )
    kept, x = wrap_dim("renorm", dim, ndim), doubled(input)
    norms = vector_norm(x, p, tuple(other for other in range(ndim) if other != kept), True)
    # The margin keeps a rounded result within the bound.
    scale = WHERE(norms > maxnorm, maxnorm / (norms + 1e-7), 1)
    return deliver("renorm", (x * scale).to(input._dtype), out)


class Methods:
    norm = norm
    renorm, renorm_ = renorm, in_place(renorm)
