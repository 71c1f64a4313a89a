"""The QR factorization, and products of Householder reflections."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from autobit.core.autocast import in_float32, under_autocast
from autobit.core.layout import Shape
from autobit.dispatch import Op
from autobit.linalg import shape_rules
from autobit.linalg.matrices import Grads, Outs, as_system, check_matrices, fresh, main_diagonal
from autobit.linalg.solving import substituted
from autobit.linalg.ties import over_sizes, used_columns
from autobit.ops.copies.joining import cat
from autobit.ops.copies.writes import Out, deliver, deliver_all
from autobit.ops.creation.filled import eye
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.ops.products.matmul import in_one_dtype
from autobit.targets.numpy import lapack

if TYPE_CHECKING:
    from autobit.tensor import Tensor


class QR(NamedTuple):
    """Orthonormal columns, and an upper triangle."""

    Q: Tensor
    R: Tensor


class Reflectors(NamedTuple):
    """R with the Householder vectors below its diagonal, and the scale of each."""

    a: Tensor
    tau: Tensor


def _qr_rule(grads: Grads, a_shape: Shape, out: Sequence[Tensor], complete: bool) -> Tensor:
    (q, r), rank = out, min(a_shape[-2:])
    if complete and a_shape[-2] > rank:
        raise RuntimeError(
            "linalg.qr: the complete Q of a tall matrix is not unique, so it has no derivative; "
            "pass mode='reduced'"
        )
    q_grad, r_grad = (x.new_zeros(x.shape) if g is None else g for g, x in zip(grads, out))
    # The columns of a wide matrix beyond its leading square are `q @ r[..., rank:]`.
    square, beside = r[..., :rank], q @ r_grad[..., rank:]
    if a_shape[-1] > rank:
        q_grad = q_grad + q @ r[..., rank:] @ r_grad[..., rank:].mH
    inner = r_grad[..., :rank] @ square.mH - q.mH @ q_grad
    above = inner.triu(1)
    hermitian = above + above.mH + main_diagonal(inner).real.diag_embed()
    # From a zero pivot on, the columns are not unique. That is harmless if the loss ignores them.
    vanishes = main_diagonal(square) == 0
    used = used_columns(q_grad) | used_columns(r_grad[..., :rank])
    side = over_sizes(q_grad + q @ hermitian, (vanishes.cumsum(-1) == 0).to(q._dtype), used)
    regular = square + vanishes.diag_embed()
    return cat([substituted(regular.mH, side, upper=False, left=False), beside], -1)


QR_FACTOR = Op("qr", lapack.qr, [_qr_rule], shape=shape_rules.qr, core_dims=2, library="qr")
REFLECTORS = Op("geqrf", lapack.reflectors, shape=shape_rules.reflectors, core_dims=2)


@under_autocast(in_float32)
def qr(A: Tensor, mode: str = "reduced", *, out: Outs = None) -> QR:
    """The factorization `A = Q @ R`. `Q` is square in mode "complete", and empty in mode "r"."""
    check_matrices("linalg.qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"linalg.qr: mode is {mode!r}; pass 'reduced', 'complete' or 'r'")
    factors = QR_FACTOR.results(doubled(A), complete=mode == "complete")
    q, r = (rounded_to(factor, A._dtype) for factor in factors)
    return QR(*deliver_all("linalg.qr", (A.new_empty(0) if mode == "r" else q, r), out))


@under_autocast(in_float32)
def geqrf(input: Tensor, *, out: Outs = None) -> Reflectors:
    """The QR factorization in the form that `householder_product` takes. It has no derivative."""
    check_matrices("geqrf", input)
    return Reflectors(*deliver_all("geqrf", REFLECTORS.results(input), out))


def _reflected(op: str, packed: Tensor, tau: Tensor, x: Tensor, *, adjoint: bool = False) -> Tensor:
    """`Q @ x` or `Q.mH @ x`, where Q is the product of the reflections `1 - tau * v @ v.mH`."""
    packed, tau, x = in_one_dtype(op, packed, tau, x)
    if (
        not tau.ndim
        or tau.shape[:-1] != packed.shape[:-2]
        or tau.shape[-1] > min(packed.shape[-2:])
    ):
        raise RuntimeError(
            f"{op}: tau of shape {list(tau.shape)} does not fit reflectors of shape "
            f"{list(packed.shape)}; pass their batch shape and at most one scale for each"
        )
    count, dtype = tau.shape[-1], x._dtype
    packed, tau, x = doubled(packed), doubled(tau), doubled(x)
    ones = eye(packed.shape[-2], count, dtype=packed._dtype, device=packed.device)
    vectors = packed[..., :count].tril(-1) + ones
    # All at once: Q = 1 - V @ inv(1 + triu(tau * V.mH @ V, 1)) @ (tau * V.mH).
    scaled = tau.unsqueeze(-1) * vectors.mH
    weights = substituted(scaled @ vectors, scaled, upper=True, unit=True)
    change = weights.mH @ (vectors.mH @ x) if adjoint else vectors @ (weights @ x)
    return rounded_to(x - change, dtype)


@under_autocast(in_float32)
def householder_product(input: Tensor, tau: Tensor, *, out: Out = None) -> Tensor:
    """The leading columns of the product of the reflections that `geqrf` describes."""
    op = "linalg.householder_product"
    check_matrices(op, input)
    rows, columns = input.shape[-2:]
    if rows < columns:
        raise RuntimeError(f"{op}: got shape {list(input.shape)}; pass no more columns than rows")
    leading = eye(rows, columns, dtype=input._dtype, device=input.device)
    return deliver(op, _reflected(op, input, tau, leading), out)


@under_autocast(in_float32)
def ormqr(
    input: Tensor,
    input2: Tensor,
    input3: Tensor,
    left: bool = True,
    transpose: bool = False,
    *,
    out: Out = None,
) -> Tensor:
    """`Q @ input3` or `input3 @ Q`, for the Q of `geqrf`'s results. `transpose` takes `Q.mH`."""
    check_matrices("ormqr", input3)
    packed, x = as_system("ormqr", input, input3 if left else input3.mH, square=False)
    x = _reflected("ormqr", packed, input2, x, adjoint=bool(transpose) == bool(left))
    return deliver("ormqr", fresh(x if left else x.mH), out)
