"""Norms of vectors and matrices, condition numbers, and distances."""

from __future__ import annotations

import math
import numbers
from typing import TYPE_CHECKING, Any, TypeAlias

from autobit.core import dtypes
from autobit.core.autocast import in_float32, under_autocast
from autobit.core.base import TensorBase, layout_of
from autobit.core.deferring import deferrable
from autobit.core.promotion import promote_types
from autobit.core.shapes import Dims, broadcast, wrap_dims
from autobit.linalg.matrices import check_matrices, check_stack, fresh, identity_like
from autobit.linalg.solving import SOLVE
from autobit.linalg.spectral import singular_values
from autobit.linalg.ties import QUOTIENT
from autobit.ops.copies.writes import Out, deliver
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.products.matmul import in_one_dtype
from autobit.ops.reductions.norms import vector_norm as p_norm
from autobit.ops.reductions.numpy_keywords import numpy_keywords, second_names
from autobit.ops.reductions.statistics import safe_divisor
from autobit.ops.reductions.sums import narrowed, reduced_dims, widened

if TYPE_CHECKING:
    from autobit.tensor import Tensor

Order: TypeAlias = float | str

_MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)
# Beyond this many points on a side, `cdist` by default takes the quicker, less exact way.
_FEW_POINTS = 25
_CDIST_MODES = {
    "use_mm_for_euclid_dist_if_necessary": _FEW_POINTS,
    "use_mm_for_euclid_dist": 0,
    "donot_use_mm_for_euclid_dist": math.inf,
}


def _operand(op: str, x: Tensor, dtype: dtypes.dtype | None) -> Tensor:
    if layout_of(op, x).kind not in "fc":
        raise RuntimeError(
            f"{op}: got {x._dtype}, but it takes floating point or complex tensors; "
            "convert it with .float()"
        )
    if dtype is None:
        return x
    dtype = dtypes.as_dtype(op, dtype)
    if dtype._category != x._dtype._category or promote_types(dtype, x._dtype) is not dtype:
        raise RuntimeError(
            f"{op}: dtype is {dtype} for a {x._dtype} tensor; pass one of the same kind that is "
            "at least as wide"
        )
    return x.to(dtype)


def _real_order(op: str, order: Any) -> float:
    if isinstance(order, TensorBase):
        order = order.item()  # type: ignore[attr-defined]
    if not isinstance(order, numbers.Real):
        error = RuntimeError if isinstance(order, complex) else TypeError
        raise error(f"{op}: the order is {order!r}; pass a real number")
    return float(order)


def _vector_norm(op: str, x: Tensor, order: Any, dim: Dims | None, keepdim: bool) -> Tensor:
    p, dims = _real_order(op, order), reduced_dims(op, x, dim)
    if (p < 0 or p == math.inf) and any(x.shape[d] == 0 for d in dims):
        raise RuntimeError(
            f"{op}: the norm of order {p} is undefined over an empty dimension of shape "
            f"{list(x.shape)}; reduce only dimensions of non-zero size"
        )
    return narrowed(p_norm(widened(x), p, dims, bool(keepdim)), x)


@deferrable
@numpy_keywords
@second_names(input="x")
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Out = None,
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over some dimensions, or all. Order 0 counts nonzeros."""
    op = "linalg.vector_norm"
    return deliver(op, _vector_norm(op, _operand(op, x, dtype), ord, dim, keepdim), out)


def _check_matrix_order(op: str, order: Order) -> None:
    if order not in _MATRIX_ORDERS:
        raise RuntimeError(f"{op}: order {order!r} is not supported; pass one of {_MATRIX_ORDERS}")


def _matrix_norm(op: str, a: Tensor, order: Order, dim: Dims, keepdim: bool) -> Tensor:
    check_stack(op, a)
    _check_matrix_order(op, order)
    if len(dims := wrap_dims(op, dim, a.ndim)) != 2:
        raise RuntimeError(f"{op}: dim is {dim}; pass the two dimensions of the matrices")
    if order == "fro":
        return _vector_norm(op, a, 2, dims, keepdim)
    matrices = a.movedim(dims, (-2, -1))
    if order in ("nuc", 2, -2):
        sizes = singular_values(op, matrices)
    else:
        sizes = _vector_norm(op, matrices, 1, -2 if order in (1, -1) else -1, False)
    if isinstance(order, str) or (order > 0 and not sizes.shape[-1]):
        result = sizes.sum(-1)
    else:
        result = sizes.amax(-1) if order > 0 else sizes.amin(-1)
    if keepdim:
        return fresh(result.reshape([1 if d in dims else n for d, n in enumerate(a.shape)]))
    return result


@numpy_keywords
def matrix_norm(
    input: Tensor,
    ord: Order = "fro",
    dim: Dims = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Out = None,
) -> Tensor:
    """A norm of each matrix: Frobenius ("fro"), or the sum of the singular values ("nuc").

    Order 2 is the largest singular value, 1 the largest sum of magnitudes in a column, and inf in
    a row. Their negatives take the smallest.
    """
    op = "linalg.matrix_norm"
    return deliver(op, _matrix_norm(op, _operand(op, input, dtype), ord, dim, keepdim), out)


@deferrable
@numpy_keywords
def norm(
    input: Tensor,
    ord: Order | None = None,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
    out: Out = None,
) -> Tensor:
    """`vector_norm` over one dimension and `matrix_norm` over two; without `ord`, the 2-norm."""
    op = "linalg.norm"
    x = _operand(op, input, dtype)
    dims = tuple(range(x.ndim)) if dim is None else wrap_dims(op, dim, x.ndim)
    if len(dims) not in (1, 2) and (ord is not None or dim is not None):
        raise RuntimeError(
            f"{op}: got ord={ord!r} over the dimensions {list(dims)}; name one or two in dim, or "
            "use vector_norm"
        )
    if ord is not None and (len(dims) == 2 or isinstance(ord, str)):
        return deliver(op, _matrix_norm(op, x, ord, dims, keepdim), out)
    return deliver(op, _vector_norm(op, x, 2 if ord is None else ord, dims, keepdim), out)


def _condition(op: str, a: Tensor, p: Order) -> Tensor:
    if p in (2, -2):
        values = singular_values(op, a)
        largest, smallest = values[..., 0], values[..., -1]
        if p == -2:
            return smallest / largest
        # Unlike a plain quotient, this gives a singular matrix that the loss ignores no NaN.
        singular = smallest == 0
        ratio = QUOTIENT(largest / safe_divisor(smallest), (~singular).to(values._dtype))
        return WHERE(largest == 0, math.nan, ratio)
    inverse, info = SOLVE.results(a, identity_like(a), blame=None)
    inverse = WHERE((info != 0)[..., None, None], 0, inverse)
    first, second = (_matrix_norm(op, x, p, (-2, -1), False) for x in (a, inverse))
    return WHERE(info != 0, math.inf, first * second)


@under_autocast(in_float32)
def cond(input: Tensor, p: Order | None = None, *, out: Out = None) -> Tensor:
    """The norm of each matrix times that of its inverse. By default the norm is of order 2."""
    op, p = "linalg.cond", 2 if p is None else p
    _check_matrix_order(op, p)
    check_matrices(op, input, square=p not in (2, -2))
    if 0 in input.shape[-2:]:
        return deliver(op, input.real.sum((-2, -1)), out)
    return deliver(op, rounded_to(_condition(op, doubled(input), p), input._dtype), out)


def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of `input - other`, over all elements."""
    broadcast("dist", (layout_of("dist", input).shape, layout_of("dist", other).shape))
    return _vector_norm("dist", _operand("dist", input - other, None), p, None, False)


def _euclidean_by_product(x: Tensor, y: Tensor) -> Tensor:
    # Measuring from one of the points keeps a far origin from cancelling all the digits.
    origin = x.detach()[..., :1, :].nan_to_num(0, 0, 0)
    x, y = x - origin, y - origin
    x_squares, y_squares = ((z.conj() * z).real.sum(-1, keepdim=True) for z in (x, y))
    squares = ((-2 * x) @ y.mH).real + x_squares + y_squares.mT
    touching = squares <= 0
    return WHERE(touching, 0, WHERE(touching, 1, squares).sqrt())


@under_autocast(in_float32)
@deferrable
def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`.

    Euclidean distances among more than 25 rows come from a matrix product, which is quicker but
    less exact for close points; `compute_mode` can force that or forbid it.
    """
    op = "cdist"
    x, y = in_one_dtype(op, _operand(op, x1, None), _operand(op, x2, None))
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        raise RuntimeError(
            f"{op}: got shapes {list(x.shape)} and {list(y.shape)}; pass matrices with the same "
            "number of columns"
        )
    broadcast(op, (x.shape[:-2], y.shape[:-2]))
    if not (p := _real_order(op, p)) >= 0:
        raise RuntimeError(f"{op}: p is {p}; pass a non-negative number")
    if compute_mode not in _CDIST_MODES:
        raise ValueError(f"{op}: compute_mode is {compute_mode!r}; pass one of {[*_CDIST_MODES]}")
    if p == 2 and x.numel() and any(z.shape[-2] > _CDIST_MODES[compute_mode] for z in (x, y)):
        return rounded_to(_euclidean_by_product(doubled(x), doubled(y)), x._dtype)
    differences = x.unsqueeze(-2) - y.unsqueeze(-3)
    return _vector_norm(op, differences, p if x.shape[-1] else 1, -1, False)
