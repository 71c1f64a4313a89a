"""Square linear systems and inverses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.core.autocast import in_float32, under_autocast
from autobit.core.base import layout_of
from autobit.core.levels import Batch
from autobit.core.shapes import as_int, wrap_dims
from autobit.dispatch import Op, Operands, Params
from autobit.linalg import shape_rules
from autobit.linalg.matrices import (
    Grads,
    Outs,
    as_system,
    check_matrices,
    failed_and_unused,
    fresh,
    holds_vectors,
    identity_like,
)
from autobit.ops.copies.writes import Out, deliver, deliver_all
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.reductions.numpy_keywords import second_names
from autobit.targets.numpy import lapack

if TYPE_CHECKING:
    from autobit.tensor import Tensor


class Solved(NamedTuple):
    """A solution, and for each matrix the number of its first zero pivot, or 0."""

    result: Tensor
    info: Tensor


class Inverted(NamedTuple):
    """An inverse, and for each matrix the number of its first zero pivot, or 0."""

    inverse: Tensor
    info: Tensor


def _solve_rule(
    grads: Sequence[Tensor],
    needs: Sequence[bool],
    a: Tensor,
    out: Sequence[Tensor],
    blame: str | None,
) -> Grads:
    x, info = out
    if blame is None:
        ignored = failed_and_unused(info, grads[0])
        a, x = WHERE(ignored, identity_like(a), a), WHERE(ignored, 0, x)
    b_grad = solved(a.mH, grads[0])
    return -(b_grad @ x.mH) if needs[0] else None, b_grad


def _triangular_rule(
    grad: Tensor, needs: Sequence[bool], a: Tensor, out: Tensor, upper: bool, unit: bool
) -> Grads:
    b_grad = substituted(a.mH, grad, upper=not upper, unit=unit)
    if not needs[0]:
        return None, b_grad
    a_grad = -(b_grad @ out.mH)
    return a_grad.triu(int(unit)) if upper else a_grad.tril(-int(unit)), b_grad


def _batch_as_columns(level: Batch, op: Op, operands: Operands, params: Params) -> Any:
    """Samples that share their matrix are more right-hand sides, so it is factored once."""
    a, b = operands
    if level.has(a):
        return None
    found: Any = op(a, level.batch_of(b).movedim(0, -2).flatten(-2), **params)
    x, *info = found if type(found) is tuple else (found,)
    x = x.unflatten(-1, (level.size, b.shape[-1])).movedim(-2, 0)
    return (x, level.batch_of(info[0]).contiguous()) if info else x


SOLVE = Op(
    "solve",
    lapack.solve,
    joint=_solve_rule,
    shape=shape_rules.solve,
    core_dims=2,
    batching=_batch_as_columns,
    library="solve",
)
SOLVE_TRIANGULAR = Op(
    "solve_triangular",
    lapack.solve_triangular,
    joint=_triangular_rule,
    shape=shape_rules.solve_triangular,
    core_dims=2,
    batching=_batch_as_columns,
)


def solved(a: Tensor, b: Tensor, blame: str | None = None) -> Tensor:
    """`inv(a) @ b`. For a singular matrix it is NaN, or an error of the op to `blame`."""
    return SOLVE.results(a, b, blame=blame)[0]


def inverted(a: Tensor, blame: str | None = None) -> Tensor:
    return solved(a, identity_like(a), blame)


def substituted(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unit: bool = False
) -> Tensor:
    """`inv(a) @ b`, or `b @ inv(a)`, from one triangle of `a`."""
    if left:
        return SOLVE_TRIANGULAR(a, b, upper=upper, unit=unit)
    return SOLVE_TRIANGULAR(a.mT, b.mT, upper=not upper, unit=unit).mT


def _solve(op: str, a: Tensor, b: Tensor, left: bool, check: bool) -> Solved:
    vectors, side = holds_vectors(op, a, b), -1 if left else -2
    a, b = as_system(op, a, b.unsqueeze(side) if vectors else b, left=left)
    x, info = SOLVE.results(*((a, b) if left else (a.mT, b.mT)), blame=op if check else None)
    return Solved(fresh(x.squeeze(-1) if vectors else x if left else x.mT), info)


@under_autocast(in_float32)
def solve(A: Tensor, B: Tensor, *, left: bool = True, out: Out = None) -> Tensor:
    """The `X` with `A @ X = B`, or with `X @ A = B` if not `left`.

    `B` holds vectors if it has one dimension or the shape `A.shape[:-1]`, and otherwise matrices.
    A singular matrix raises `LinAlgError`.
    """
    return deliver("linalg.solve", _solve("linalg.solve", A, B, left, True).result, out)


def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False, out: Outs = None
) -> Solved:
    """`solve`, which marks a singular matrix in `info` and gives NaN for it."""
    op = "linalg.solve_ex"
    return Solved(*deliver_all(op, _solve(op, A, B, left, check_errors), out))


def solve_triangular(
    input: Tensor,
    B: Tensor,
    *,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
    out: Out = None,
) -> Tensor:
    """`solve`, from one triangle of `input`. With `unitriangular`, its diagonal counts as ones."""
    op = "linalg.solve_triangular"
    a, b = as_system(op, input, B, left=left)
    x = substituted(a, b, upper=bool(upper), left=left, unit=bool(unitriangular))
    return deliver(op, fresh(x), out)


@under_autocast(in_float32)
@second_names(input="A")
def inv(A: Tensor, *, out: Out = None) -> Tensor:
    """The inverse of each matrix. A singular one raises `LinAlgError`."""
    check_matrices("linalg.inv", A, square=True)
    return deliver("linalg.inv", inverted(A, "linalg.inv"), out)


@under_autocast(in_float32)
def inv_ex(A: Tensor, *, check_errors: bool = False, out: Outs = None) -> Inverted:
    """`inv`, which marks a singular matrix in `info` and gives NaN for it."""
    op = "linalg.inv_ex"
    check_matrices(op, A, square=True)
    results = SOLVE.results(A, identity_like(A), blame=op if check_errors else None)
    return Inverted(*deliver_all(op, results, out))


def _as_square(op: str, a: Tensor, ndim: int) -> Tensor:
    """The matrix whose rows are the first `ndim` dimensions."""
    rows, columns = a.shape[:ndim], a.shape[ndim:]
    if math.prod(rows) != math.prod(columns):
        raise RuntimeError(
            f"{op}: the sizes {list(rows)} and {list(columns)} do not form a square matrix; "
            "their products must be equal"
        )
    matrix = a.reshape(math.prod(rows), math.prod(columns))
    check_matrices(op, matrix)
    return matrix


@under_autocast(in_float32)
def tensorinv(input: Tensor, ind: int = 2, *, out: Out = None) -> Tensor:
    """The inverse under `tensordot` over the first `ind` dimensions."""
    op = "linalg.tensorinv"
    shape = layout_of(op, input).shape
    if as_int(op, "ind", ind) < 1:
        raise RuntimeError(f"{op}: ind is {ind}; pass a positive number of dimensions")
    inverse = inverted(_as_square(op, input, ind), op)
    return deliver(op, fresh(inverse.reshape(shape[ind:] + shape[:ind])), out)


@under_autocast(in_float32)
def tensorsolve(
    input: Tensor, other: Tensor, dims: Sequence[int] | None = None, *, out: Out = None
) -> Tensor:
    """The `X` with `tensordot(input, X, X.ndim) = other`, once `dims` are moved to the end."""
    op = "linalg.tensorsolve"
    ndim, count = layout_of(op, input).ndim, layout_of(op, other).ndim
    if dims is not None:
        last = wrap_dims(op, dims, ndim)
        input = input.permute([dim for dim in range(ndim) if dim not in last] + list(last))
    a, b = as_system(op, _as_square(op, input, count), other.reshape(other.numel(), 1))
    return deliver(op, fresh(solved(a, b, op).reshape(input.shape[count:])), out)
