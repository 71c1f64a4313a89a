"""Eigenvalues and singular values, with their vectors.

A complex vector is fixed only up to a phase, so only a loss that ignores the phase has a gradient;
any other is refused. Where two values are equal, see Note [Ties].
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from autobit.core import dtypes
from autobit.core.autocast import in_float32, under_autocast
from autobit.core.layout import Array
from autobit.dispatch import Op
from autobit.linalg import shape_rules
from autobit.linalg.matrices import Grads, Outs, check_matrices, is_tracked, main_diagonal
from autobit.linalg.solving import solved
from autobit.linalg.ties import Spectrum, over_sizes, used_columns
from autobit.ops.copies.writes import Out, deliver, deliver_all
from autobit.ops.creation.filled import eye
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.shape_rules import row_major
from autobit.targets.numpy import lapack

if TYPE_CHECKING:
    from autobit.tensor import Tensor

_PHASE_TOLERANCE = 1e-2


class Eigenpairs(NamedTuple):
    """Eigenvalues, and a matrix with the eigenvector of each as a column."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class USVh(NamedTuple):
    """The factors of `U @ diag(S) @ Vh`."""

    U: Tensor
    S: Tensor
    Vh: Tensor


def _check_phase(x: Array, turns: Array, *, blame: str) -> Array:
    """A copy of `x`, unless the diagonal of `turns` shows that the loss moves with a phase."""
    scale = np.abs(turns).max((-2, -1), initial=1)[..., None]
    if (np.abs(turns.diagonal(0, -2, -1).imag) > _PHASE_TOLERANCE * scale).any():
        raise RuntimeError(
            f"{blame}: the loss depends on the phase of a complex vector, which is arbitrary, so "
            "it has no gradient; use a quantity that ignores the phase, such as v.abs() or v @ v.mH"
        )
    return x.copy()


PHASE_CHECKED = Op(
    "phase_checked", _check_phase, [lambda grad: grad, None], shape=row_major, core_dims=2
)


def _in_basis(basis: Tensor, grad: Tensor, blame: str) -> Tensor:
    turns = basis.mH @ grad
    return PHASE_CHECKED(turns, turns, blame=blame) if turns.is_complex() else turns


def _with_diagonal(inner: Tensor, grad: Tensor | None) -> Tensor:
    return inner if grad is None else inner + grad.diag_embed()


def _eigh_rule(grads: Grads, out: Sequence[Tensor], blame: str) -> Tensor:
    (values_grad, basis_grad), (values, basis) = grads, out
    if not basis.numel():
        return basis.new_zeros(basis.shape)
    if basis_grad is None:
        assert values_grad is not None
        return (basis * values_grad.unsqueeze(-2)) @ basis.mH
    turns = _in_basis(basis, basis_grad, blame)
    spectrum = Spectrum(values, values_grad, used_columns(basis_grad), [turns])
    inner = spectrum.over_gaps((turns - turns.mH) / 2)
    return basis @ _with_diagonal(inner, values_grad) @ basis.mH


def _eig_rule(grads: Grads, out: Sequence[Tensor], blame: str) -> Tensor:
    (values_grad, basis_grad), (values, basis) = grads, out
    inner = basis.new_zeros(basis.shape)
    if basis_grad is not None and basis.numel():
        turns = _in_basis(basis, basis_grad, blame)
        # The vectors keep their unit length, so the part of the gradient along each does nothing.
        turns = turns - basis.mH @ (basis * main_diagonal(turns).real.unsqueeze(-2))
        inner = Spectrum(values.conj(), values_grad, used_columns(basis_grad)).over_gaps(turns)
    return solved(basis.mH, _with_diagonal(inner, values_grad) @ basis.mH)


def _leading(basis: Tensor, grad: Tensor | None, rank: int) -> tuple[Tensor, Tensor]:
    """The singular vectors and their gradient. Further columns must stay orthogonal to them."""
    if grad is None:
        grad = basis.new_zeros(basis.shape)
    if basis.shape[-1] == rank:
        return basis, grad
    leading = basis[..., :rank]
    return leading, grad[..., :rank] - basis[..., rank:] @ (grad[..., rank:].mH @ leading)


def _svd_rule(grads: Grads, out: Sequence[Tensor], blame: str) -> Tensor:
    (u_grad, s_grad, vh_grad), (u, s, vh) = grads, out
    rank = s.shape[-1]
    if not s.numel():
        return u.new_zeros((*u.shape[:-1], vh.shape[-1]))
    if u_grad is None and vh_grad is None:
        assert s_grad is not None
        return (u[..., :rank] * s_grad.unsqueeze(-2)) @ vh[..., :rank, :]
    u, u_grad = _leading(u, u_grad, rank)
    v, v_grad = _leading(vh.mH, None if vh_grad is None else vh_grad.mH, rank)
    u_turns, v_turns = u.mH @ u_grad, v.mH @ v_grad
    u_used, v_used = used_columns(u_grad), used_columns(v_grad)
    zero_is_tied = u.is_complex() or u.shape != v.shape
    spectrum = Spectrum(s, s_grad, u_used | v_used, [u_turns, v_turns], zero_is_tied)
    u_skew, v_skew = (u_turns - u_turns.mH) / 2, (v_turns - v_turns.mH) / 2
    alike, apart = u_skew + v_skew, u_skew - v_skew
    if u.is_complex():
        # The longer side takes all of a change of phase, so the other's null vector has a tangent.
        phases = 2 * u_skew if u.shape[-2] >= v.shape[-2] else -2 * v_skew
        apart = WHERE(eye(rank, dtype=dtypes.bool, device=u.device), phases, apart)
    inner = _with_diagonal(spectrum.over_gaps(alike) + spectrum.over_sums(apart), s_grad)
    if u.is_complex():
        inner = PHASE_CHECKED(inner, u_turns + v_turns, blame=blame)
    left = u @ inner
    # On the longer side, a vector whose value is zero is tied with all that lie outside the basis.
    s_used = False if s_grad is None else s_grad != 0
    if u.shape[-2] > rank:
        left = left + over_sizes(u_grad - u @ u_turns, s, u_used | s_used)
    if v.shape[-2] > rank:
        return left @ v.mH + u @ over_sizes(v_grad - v @ v_turns, s, v_used | s_used).mH
    return left @ v.mH


EIGH = Op("eigh", lapack.eigh, [_eigh_rule], shape=shape_rules.eigh, core_dims=2, library="eigh")
EIG = Op("eig", lapack.eig, [_eig_rule], shape=shape_rules.eig, core_dims=2)
SVD = Op("svd", lapack.svd, [_svd_rule], shape=shape_rules.svd, core_dims=2, library="svd")


def _eigh(op: str, a: Tensor, triangle: str, vectors: bool) -> Sequence[Tensor]:
    check_matrices(op, a, square=True)
    if triangle not in ("L", "U", "l", "u"):
        raise RuntimeError(f"{op}: UPLO is {triangle!r}; pass 'L' or 'U'")
    return EIGH.results(a if triangle in "Ll" else a.mH, vectors=vectors or is_tracked(a), blame=op)


@under_autocast(in_float32)
def eigh(input: Tensor, UPLO: str = "L", *, out: Outs = None) -> Eigenpairs:
    """The ascending eigenvalues and orthonormal eigenvectors of a Hermitian matrix.

    Only the lower ("L") or the upper ("U") triangle is read.
    """
    return Eigenpairs(*deliver_all("linalg.eigh", _eigh("linalg.eigh", input, UPLO, True), out))


@under_autocast(in_float32)
def eigvalsh(input: Tensor, UPLO: str = "L", *, out: Out = None) -> Tensor:
    """The eigenvalues of `eigh`. Their gradient is finite even where some are equal."""
    return deliver("linalg.eigvalsh", _eigh("linalg.eigvalsh", input, UPLO, False)[0], out)


@under_autocast(in_float32)
def eig(input: Tensor, *, out: Outs = None) -> Eigenpairs:
    """The complex eigenvalues of any square matrix, in no order, and unit eigenvectors."""
    op = "linalg.eig"
    check_matrices(op, input, square=True)
    return Eigenpairs(*deliver_all(op, EIG.results(input, vectors=True, blame=op), out))


@under_autocast(in_float32)
def eigvals(input: Tensor, *, out: Out = None) -> Tensor:
    """The eigenvalues of `eig`."""
    op = "linalg.eigvals"
    check_matrices(op, input, square=True)
    return deliver(op, EIG.results(input, vectors=is_tracked(input), blame=op)[0], out)


def _check_driver(op: str, driver: str | None) -> None:
    if driver is not None:
        raise RuntimeError(f"{op}: driver={driver!r} chooses among CUDA routines; leave it out")


@under_autocast(in_float32)
def svd(
    A: Tensor, full_matrices: bool = True, *, driver: str | None = None, out: Outs = None
) -> USVh:
    """The singular value decomposition, with `S` descending. `full_matrices` squares U and Vh."""
    op = "linalg.svd"
    check_matrices(op, A)
    _check_driver(op, driver)
    factors = SVD.results(A, vectors=True, full=bool(full_matrices), blame=op)
    return USVh(*deliver_all(op, factors, out))


def singular_values(op: str, a: Tensor) -> Tensor:
    check_matrices(op, a)
    return SVD.results(a, vectors=is_tracked(a), full=False, blame=op)[1]


@under_autocast(in_float32)
def svdvals(A: Tensor, *, driver: str | None = None, out: Out = None) -> Tensor:
    """The singular values, descending. Their gradient is finite even where some are equal."""
    _check_driver("linalg.svdvals", driver)
    return deliver("linalg.svdvals", singular_values("linalg.svdvals", A), out)
