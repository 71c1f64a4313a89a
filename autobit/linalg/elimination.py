"""Factorizations into triangles (Cholesky, LU and LDL), and the solvers that use them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from autobit.core import dtypes
from autobit.core.autocast import in_float32, under_autocast
from autobit.core.base import layout_of
from autobit.core.shapes import broadcast
from autobit.dispatch import Op
from autobit.linalg import shape_rules
from autobit.linalg.matrices import (
    Outs,
    as_system,
    check_matrices,
    failed_and_unused,
    fresh,
    identity_like,
)
from autobit.linalg.solving import substituted
from autobit.ops.copies.joining import cat
from autobit.ops.copies.writes import Out, deliver, deliver_all
from autobit.ops.creation.filled import eye
from autobit.ops.creation.ranges import arange
from autobit.ops.pointwise.selection import WHERE
from autobit.targets.numpy import lapack

if TYPE_CHECKING:
    from autobit.tensor import Tensor


class CholeskyWithInfo(NamedTuple):
    """A factor, and for each matrix the order of its first minor that is not positive, or 0."""

    L: Tensor
    info: Tensor


class PLU(NamedTuple):
    """A permutation, a lower triangle with ones on its diagonal, and an upper triangle."""

    P: Tensor
    L: Tensor
    U: Tensor


class PackedLU(NamedTuple):
    """Both triangles in one matrix, and the row swaps, counted from one."""

    LU: Tensor
    pivots: Tensor


class PackedLUWithInfo(NamedTuple):
    """`PackedLU`, and for each matrix the number of its first zero pivot, or 0."""

    LU: Tensor
    pivots: Tensor
    info: Tensor


class PackedLDL(NamedTuple):
    """The lower triangle and the block diagonal in one matrix, and LAPACK's pivots."""

    LD: Tensor
    pivots: Tensor


class PackedLDLWithInfo(NamedTuple):
    """`PackedLDL`, and for each matrix the number of its first zero pivot, or 0."""

    LD: Tensor
    pivots: Tensor
    info: Tensor


def _cholesky_rule(grads: Sequence[Tensor], out: Sequence[Tensor], blame: str | None) -> Tensor:
    lower = out[0]
    if blame is None:
        lower = WHERE(failed_and_unused(out[1], grads[0]), identity_like(lower), lower)
    inner = (lower.mH @ grads[0]).tril()
    inner = substituted(lower.mH, (inner + inner.tril(-1).mH) / 2, upper=True)
    return substituted(lower, inner, upper=False, left=False)


def _triangles(packed: Tensor) -> tuple[Tensor, Tensor]:
    rows, rank = packed.shape[-2], min(packed.shape[-2:])
    lower = packed[..., :rank].tril(-1) + eye(rows, rank, dtype=packed._dtype, device=packed.device)
    return lower, packed[..., :rank, :].triu()


def _lu_rule(grads: Sequence[Tensor], out: Sequence[Tensor]) -> Tensor:
    grad, (packed, pivots, _) = grads[0], out
    rows, rank = packed.shape[-2], min(packed.shape[-2:])
    square = packed[..., :rank, :rank]
    lower, upper = (x.mH for x in _triangles(square))
    # What lies beside or below the leading square is a triangular solve with its factors.
    beside = substituted(lower, grad[..., :rank, rank:], upper=True)
    below = substituted(upper, grad[..., rank:, :rank], upper=False, left=False)
    lower_grad = (grad[..., :rank, :rank] - beside @ packed[..., :rank, rank:].mH).tril(-1)
    upper_grad = (grad[..., :rank, :rank] - packed[..., rank:, :rank].mH @ below).triu()
    # The last column of this is zero, so it is never divided by the last pivot, which may be too.
    coupling = (lower @ lower_grad - upper_grad @ upper).tril(-1)
    leading = substituted(upper[..., :-1, :-1], coupling[..., :-1], upper=False, left=False)
    inner = substituted(lower, upper_grad + cat([leading, coupling[..., -1:]], -1), upper=True)
    swapped = cat([inner, below], -2) if rows > rank else cat([inner, beside], -1)
    return _take_rows(swapped, ROW_ORDER(pivots, size=rows, blame="lu").argsort(-1))


CHOLESKY = Op(
    "cholesky",
    lapack.cholesky,
    [_cholesky_rule],
    shape=shape_rules.cholesky,
    core_dims=2,
    library="cholesky",
)
LU_FACTOR = Op(
    "lu_factor", lapack.lu_factor, [_lu_rule], shape=shape_rules.pivoted_factors, core_dims=2
)
ROW_ORDER = Op("row_order", lapack.row_order, (), shape=shape_rules.row_order, core_dims=1)
LDL_FACTOR = Op("ldl_factor", lapack.ldl_factor, shape=shape_rules.pivoted_factors, core_dims=2)
LDL_SOLVE = Op("ldl_solve", lapack.ldl_solve, shape=shape_rules.ldl_solve, core_dims=(2, 1, 2))


def _take_rows(x: Tensor, order: Tensor) -> Tensor:
    shape = broadcast("lu_solve", (x.shape, (*order.shape, 1)))
    return x.expand(shape).gather(-2, order.unsqueeze(-1).expand(shape))


def _cholesky(op: str, a: Tensor, upper: bool, check: bool) -> CholeskyWithInfo:
    check_matrices(op, a, square=True)
    lower, info = CHOLESKY.results(a, upper=bool(upper), blame=op if check else None)
    return CholeskyWithInfo(fresh(lower.mH) if upper else lower, info)


@under_autocast(in_float32)
def cholesky(input: Tensor, *, upper: bool = False, out: Out = None) -> Tensor:
    """The lower triangular `L` with `L @ L.mH = input`, or `L.mH` if `upper`.

    Only that triangle is read. A matrix that is not positive-definite raises `LinAlgError`.
    """
    return deliver("linalg.cholesky", _cholesky("linalg.cholesky", input, upper, True).L, out)


@under_autocast(in_float32)
def cholesky_ex(
    input: Tensor, *, upper: bool = False, check_errors: bool = False, out: Outs = None
) -> CholeskyWithInfo:
    """`cholesky`, which marks a matrix that is not positive-definite in `info`."""
    op = "linalg.cholesky_ex"
    return CholeskyWithInfo(*deliver_all(op, _cholesky(op, input, upper, check_errors), out))


def _lu_factor(op: str, a: Tensor, pivot: bool, check: bool) -> Sequence[Tensor]:
    check_matrices(op, a)
    if not pivot:
        raise RuntimeError(f"{op}: LU without pivoting is not implemented; pass pivot=True")
    return LU_FACTOR.results(a, blame=op if check else None)


def lu_factor(A: Tensor, *, pivot: bool = True, out: Outs = None) -> PackedLU:
    """The LU factorization in the form that `lu_solve` takes. A zero pivot raises `LinAlgError`."""
    op = "linalg.lu_factor"
    return PackedLU(*deliver_all(op, _lu_factor(op, A, pivot, True)[:2], out))


def lu_factor_ex(
    A: Tensor, *, pivot: bool = True, check_errors: bool = False, out: Outs = None
) -> PackedLUWithInfo:
    """`lu_factor`, which marks a zero pivot in `info`."""
    op = "linalg.lu_factor_ex"
    return PackedLUWithInfo(*deliver_all(op, _lu_factor(op, A, pivot, check_errors), out))


def _check_pivots(op: str, packed: Tensor, pivots: Tensor) -> None:
    shape = (*packed.shape[:-2], min(packed.shape[-2:]))
    if layout_of(op, pivots).shape != shape or pivots._dtype not in (dtypes.int32, dtypes.int64):
        raise RuntimeError(
            f"{op}: the pivots are {pivots._dtype} of shape {list(pivots.shape)}; pass the int32 "
            f"ones of shape {list(shape)} that came with the factors"
        )


def lu_unpack(
    LU_data: Tensor,
    LU_pivots: Tensor,
    unpack_data: bool = True,
    unpack_pivots: bool = True,
    *,
    out: Outs = None,
) -> PLU:
    """The three matrices behind the results of `lu_factor`. Those not asked for are empty."""
    op = "lu_unpack"
    check_matrices(op, LU_data)
    permutation, lower, upper = (LU_data.new_empty(0) for _ in range(3))
    if unpack_pivots:
        _check_pivots(op, LU_data, LU_pivots)
        rows = LU_data.shape[-2]
        order = ROW_ORDER(LU_pivots, size=rows, blame=op)
        places = arange(rows, device=order.device)
        permutation = (places.unsqueeze(-1) == order.unsqueeze(-2)).to(LU_data._dtype)
    if unpack_data:
        lower, upper = _triangles(LU_data)
    return PLU(*deliver_all(op, (permutation, lower, upper), out))


def lu(A: Tensor, *, pivot: bool = True, out: Outs = None) -> PLU:
    """The factorization `A = P @ L @ U` with partial pivoting, of any matrix."""
    packed, pivots, _ = _lu_factor("linalg.lu", A, pivot, False)
    return PLU(*deliver_all("linalg.lu", lu_unpack(packed, pivots), out))


def lu_solve(
    LU: Tensor,
    pivots: Tensor,
    B: Tensor,
    *,
    left: bool = True,
    adjoint: bool = False,
    out: Out = None,
) -> Tensor:
    """`solve` from the results of `lu_factor(A)`. With `adjoint`, `A.mH` stands for `A`."""
    op = "linalg.lu_solve"
    packed, b = as_system(op, LU, B, left=left)
    _check_pivots(op, packed, pivots)
    order = ROW_ORDER(pivots, size=packed.shape[-1], blame=op)
    x = b if left else b.mH
    if bool(adjoint) == bool(left):
        x = substituted(packed.mH, x, upper=False)
        x = _take_rows(substituted(packed.mH, x, upper=True, unit=True), order.argsort(-1))
    else:
        x = substituted(packed, _take_rows(x, order), upper=False, unit=True)
        x = substituted(packed, x, upper=True)
    return deliver(op, fresh(x if left else x.mH), out)


def _ldl_factor(op: str, a: Tensor, hermitian: bool, check: bool) -> Sequence[Tensor]:
    check_matrices(op, a, square=True)
    return LDL_FACTOR.results(a, hermitian=bool(hermitian), blame=op if check else None)


def ldl_factor(input: Tensor, *, hermitian: bool = False, out: Outs = None) -> PackedLDL:
    """Factor a symmetric or Hermitian matrix, from its lower triangle. It has no derivative."""
    op = "linalg.ldl_factor"
    return PackedLDL(*deliver_all(op, _ldl_factor(op, input, hermitian, True)[:2], out))


def ldl_factor_ex(
    input: Tensor, *, hermitian: bool = False, check_errors: bool = False, out: Outs = None
) -> PackedLDLWithInfo:
    """`ldl_factor`, which marks a zero pivot in `info`."""
    op = "linalg.ldl_factor_ex"
    results = _ldl_factor(op, input, hermitian, check_errors)
    return PackedLDLWithInfo(*deliver_all(op, results, out))


def ldl_solve(
    LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False, out: Out = None
) -> Tensor:
    """`solve` from the results of `ldl_factor`. It has no derivative."""
    op = "linalg.ldl_solve"
    packed, b = as_system(op, LD, B)
    _check_pivots(op, packed, pivots)
    batch = broadcast(op, (packed.shape[:-2], b.shape[:-2]))
    operands = packed.expand(*batch, -1, -1), pivots.expand(*batch, -1), b.expand(*batch, -1, -1)
    return deliver(op, LDL_SOLVE(*operands, hermitian=bool(hermitian)), out)
