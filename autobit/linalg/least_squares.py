"""Ranks, pseudoinverses and least squares: all drop the singular values below a tolerance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from autobit.core import dtypes
from autobit.core.autocast import in_float32, in_lower_precision, under_autocast
from autobit.core.base import TensorBase
from autobit.core.promotion import category_of_number
from autobit.dispatch import FusedOp
from autobit.linalg.matrices import Outs, as_system, check_matrices, fresh, holds_vectors
from autobit.linalg.spectral import EIGH, SVD, eigvalsh, singular_values
from autobit.ops.copies.writes import Out, deliver, deliver_all
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.ops.pointwise.selection import WHERE

if TYPE_CHECKING:
    from autobit.tensor import Tensor

Tolerance: TypeAlias = "Tensor | float | None"


class LeastSquares(NamedTuple):
    """The results of `lstsq`. Those that its driver does not compute are empty."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


def _tolerances(op: str, a: Tensor, atol: Any, rtol: Any) -> list[Any]:
    """Both tolerances, shaped to meet the singular values. An absolute one turns `rtol` off."""
    for given in (x for x in (atol, rtol) if x is not None):
        is_tensor = isinstance(given, TensorBase)
        if (
            given._dtype._category if is_tensor else category_of_number(op, given)
        ) == dtypes.COMPLEX:
            raise RuntimeError(f"{op}: got a complex tolerance; pass a real one")
    if not a.numel():
        return [0.0, 0.0]
    atol = 0.0 if atol is None else atol
    if rtol is None:
        rtol = (atol <= 0) * (dtypes.finfo(a._dtype).eps * max(a.shape[-2:]))
    return [x.detach().unsqueeze(-1) if hasattr(x, "detach") else x for x in (atol, rtol)]


def _significant(magnitudes: Tensor, atol: Any, rtol: Any) -> Tensor:
    largest = magnitudes.amax(-1, keepdim=True) if magnitudes.shape[-1] else magnitudes
    return (magnitudes > atol) & (magnitudes > rtol * largest)


def _pinv(a: Tensor, atol: Any, rtol: Any, *, hermitian: bool, blame: str) -> Any:
    """The pseudoinverse, the rank, and the singular values or eigenvalues."""
    if hermitian:
        values, u = EIGH.results(a, vectors=True, blame=blame)
        vh = u.mH
    else:
        u, values, vh = SVD.results(a, vectors=True, full=False, blame=blame)
    kept = _significant(values.abs(), atol, rtol)
    return (vh.mH * WHERE(kept, values.reciprocal(), 0).unsqueeze(-2)) @ u.mH, kept.sum(-1), values


def _pinv_rule(grads: Sequence[Tensor], a: Tensor, out: Sequence[Tensor]) -> Tensor:
    """Golub and Pereyra's derivative at constant rank, which allows equal singular values."""
    grad, p = grads[0], out[0]
    # The products are ordered so that none is square in the longer side.
    if wide := a.shape[-2] < a.shape[-1]:
        grad, p, a = grad.mH, p.mH, a.mH
    outside = grad.mH @ (p @ p.mH)
    within = p @ grad.mH
    result = outside - a @ (p @ outside) + p.mH @ (within - within @ (p @ a) - grad @ p.mH)
    return result.mH if wide else result


PINV = FusedOp("pinv", _pinv, [_pinv_rule, None, None])


@under_autocast(in_lower_precision, only_result=True)
def pinv(
    input: Tensor,
    rcond: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
    out: Out = None,
) -> Tensor:
    """The pseudoinverse, without the singular values up to `max(atol, rtol * largest)`.

    `rtol`, also named `rcond`, is by default the dtype's epsilon times the longer side. With
    `hermitian`, only the lower triangle is read.
    """
    op = "linalg.pinv"
    check_matrices(op, input, square=hermitian)
    if rcond is not None and (atol is not None or rtol is not None):
        raise TypeError(f"{op}: got rcond together with atol or rtol; pass rcond as rtol")
    tolerances = _tolerances(op, input, atol, rtol if rcond is None else rcond)
    inverse = PINV.results(doubled(input), *tolerances, hermitian=bool(hermitian), blame=op)[0]
    return deliver(op, rounded_to(inverse, input._dtype), out)


@under_autocast(in_float32)
def matrix_rank(
    input: Tensor,
    tol: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
    out: Out = None,
) -> Tensor:
    """How many singular values `pinv` would keep. `tol` is an `atol` with `rtol=0`."""
    op = "linalg.matrix_rank"
    check_matrices(op, input, square=hermitian)
    if tol is not None:
        if atol is not None or rtol is not None:
            raise TypeError(f"{op}: got tol together with atol or rtol; pass tol as atol")
        atol, rtol = tol, 0.0
    a = doubled(input.detach())
    magnitudes = eigvalsh(a).abs() if hermitian else singular_values(op, a)
    return deliver(op, _significant(magnitudes, *_tolerances(op, input, atol, rtol)).sum(-1), out)


@under_autocast(in_float32)
def lstsq(
    input: Tensor,
    b: Tensor,
    rcond: float | None = None,
    *,
    driver: str | None = None,
    out: Outs = None,
) -> LeastSquares:
    """The smallest `X` that minimizes the norm of `input @ X - b`, by the SVD.

    `driver` chooses the other results: "gelsy", the default, gives the rank; "gels" assumes full
    rank and gives the squared residuals of a tall system; "gelsd" and "gelss" give the rank, the
    singular values, and the residuals if every matrix is tall and of full rank.
    """
    op, driver = "linalg.lstsq", "gelsy" if driver is None else str(driver).lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(f"{op}: driver is {driver!r}; pass 'gels', 'gelsy', 'gelsd' or 'gelss'")
    vectors = holds_vectors(op, input, b)
    a, b = as_system(op, input, b.unsqueeze(-1) if vectors else b, square=False)
    if rcond is not None and rcond < 0:
        rcond = dtypes.finfo(a._dtype).eps
    tolerances = _tolerances(op, a, None, 0.0 if driver == "gels" else rcond)
    dtype, a, b = a._dtype, doubled(a), doubled(b)
    inverse, rank, values = PINV.results(a, *tolerances, hermitian=False, blame=op)
    x, (rows, columns) = inverse @ b, a.shape[-2:]
    residuals = values.new_empty(0)
    if rows > columns and driver in ("gelsd", "gelss") and rank.is_meta:
        raise NotImplementedError(
            f"{op}: with driver={driver!r} the shape of the residuals depends on values, and a "
            "tensor on the meta device has none; pass 'gels' or 'gelsy'"
        )
    if rows > columns and driver != "gelsy" and (driver == "gels" or (rank == columns).all()):
        errors = a @ x - b
        residuals = (errors.conj() * errors).real.sum(-2)
    x, residuals, values = (rounded_to(result, dtype) for result in (x, residuals, values))
    batch = x.shape[:-2]
    results = (
        fresh(x.squeeze(-1)) if vectors else x,
        residuals,
        rank.new_empty(0) if driver == "gels" else rank.expand(batch).clone(),
        values.detach().expand(*batch, -1).clone()
        if driver in ("gelsd", "gelss")
        else values.new_empty(0),
    )
    return LeastSquares(*deliver_all(op, results, out))
