"""Covariance and correlation matrices, and the principal components."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from autobit.core import dtypes
from autobit.core.autocast import in_lower_precision, under_autocast
from autobit.core.base import layout_of
from autobit.core.events import warn
from autobit.core.shapes import as_int
from autobit.linalg.matrices import check_matrices, fresh, is_tracked, main_diagonal
from autobit.linalg.orthogonal import qr
from autobit.linalg.spectral import svd
from autobit.linalg.ties import QUOTIENT, blur_of
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.random.from_shapes import randn
from autobit.ops.reductions.statistics import safe_divisor
from autobit.ops.reductions.sums import widened

if TYPE_CHECKING:
    from autobit.tensor import Tensor


def _check_weights(name: str, weights: Tensor, count: int, category: int) -> None:
    if layout_of("cov", weights).shape not in ((count,), ()) or weights.numel() != count:
        raise RuntimeError(
            f"cov: {name} has shape {list(weights.shape)}; pass {count}, one an observation"
        )
    if weights._dtype._category != category:
        kind = "integers" if category == dtypes.INTEGER else "floats"
        raise RuntimeError(f"cov: {name} is {weights._dtype}; pass {kind}")
    if not weights.is_meta and (weights < 0).any():
        raise RuntimeError(f"cov: {name} has negative values; pass weights of 0 or more")


def _covariance(
    op: str, input: Tensor, correction: int, fweights: Tensor | None, aweights: Tensor | None
) -> Tensor:
    if layout_of(op, input).ndim > 2 or input._dtype is dtypes.bool:
        raise RuntimeError(
            f"{op}: got {input._dtype} of shape {list(input.shape)}; pass numbers, in at most two "
            "dimensions"
        )
    x = doubled(input) if dtypes.is_inexact(input._dtype) else input.double()
    is_double = x is input
    x = x if x.ndim == 2 else x.reshape(1, x.numel())
    count = x.shape[1]
    if fweights is None and aweights is None:
        centered = weighted = x - x.mean(1, keepdim=True)
        freedom: Tensor | int = max(count - correction, 0)
    else:
        weights = x.new_ones(count, dtype=dtypes.int64)
        if fweights is not None:
            _check_weights("fweights", fweights, count, dtypes.INTEGER)
            weights = weights * fweights
        if aweights is not None:
            _check_weights("aweights", aweights, count, dtypes.FLOATING)
            # As in PyTorch, a float64 input does not widen its weights.
            aweights = widened(aweights) if is_double else doubled(aweights)
            weights = weights * aweights
        total = weights.sum()
        if count and not total.is_meta and total == 0:
            raise RuntimeError("cov: the weights sum to zero; give some observation a weight")
        centered = x - (x * weights).sum(1, keepdim=True) / total
        weighted = centered * weights
        spent = correction if aweights is None else correction * (weights * aweights).sum() / total
        freedom = (total - spent).clamp_min(0)
    if (isinstance(freedom, int) or not freedom.is_meta) and freedom == 0:
        message = f"{op}: {count} observations leave no degrees of freedom; pass more of them"
        warn(message)
    return weighted @ centered.mH / freedom


def _as_returned(matrix: Tensor, input: Tensor) -> Tensor:
    dtype = input._dtype if dtypes.is_inexact(input._dtype) else dtypes.get_default_dtype()
    return rounded_to(fresh(matrix.squeeze()), dtype)


@under_autocast(in_lower_precision, only_result=True)
def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """The covariances of the rows, whose columns are observations. For one row it is 0-dim.

    `fweights` says how often each observation was made, and `aweights` how much it counts.
    """
    result = _covariance("cov", input, as_int("cov", "correction", correction), fweights, aweights)
    return _as_returned(result, input)


@under_autocast(in_lower_precision, only_result=True)
def corrcoef(input: Tensor) -> Tensor:
    """The Pearson correlations of the rows, whose columns are observations."""
    covariance = _covariance("corrcoef", input, 1, None, None)
    variances = covariance.diagonal().real
    deviations = safe_divisor(variances).sqrt()
    # A constant row has no correlations, but must not spoil the gradients of the others'.
    undefined = (variances == 0) | (variances == 0).unsqueeze(-1)
    ratios = QUOTIENT(covariance / deviations.unsqueeze(-1) / deviations, ~undefined)
    ratios = ratios + WHERE(undefined, math.nan, variances.new_zeros(()))
    # Rounding may leave a ratio just outside its range. That is no reason to lose its gradient.
    values = ratios.detach()
    excess = values.real - values.real.clamp(-1, 1)
    if ratios.is_complex():
        excess = excess + 1j * (values.imag - values.imag.clamp(-1, 1))
    return _as_returned(ratios - excess, input)


def _basis_of(columns: Tensor) -> Tensor:
    """Orthonormal columns with the same span. Beyond the rank they follow only the earlier ones."""
    basis, triangle = qr(columns)
    if not (is_tracked(columns) and basis.numel()):
        return basis
    # Rounding chose the further columns, and their own derivative would be noise over noise.
    pivots = main_diagonal(triangle.detach()).abs()
    arbitrary = ((pivots <= blur_of(pivots)).cumsum(-1) > 0).unsqueeze(-2)
    leading, further = WHERE(arbitrary, 0, basis), WHERE(arbitrary, basis.detach(), 0)
    overlap = leading @ ((leading - leading.detach()).mH @ further)
    return leading + further - overlap


def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V for about the `q` largest singular values of `A - M`, from a random subspace.

    Each of the `niter` power iterations makes the subspace more exact.
    """
    check_matrices("svd_lowrank", A)
    a = A if M is None else A - M
    if wide := a.shape[-2] < a.shape[-1]:
        a = a.mH
    basis = _basis_of(
        a @ randn(a.shape[-1], 6 if q is None else q, dtype=a._dtype, device=a.device)
    )
    for _ in range(2 if niter is None else niter):
        basis = _basis_of(a @ _basis_of(a.mH @ basis))
    u, s, vh = svd(basis.mH @ a, full_matrices=False)
    u, v = basis @ u, fresh(vh.mH)
    return (v, s, u) if wide else (u, s, v)


def pca_lowrank(
    A: Tensor, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of the rows less their mean. The columns of V are the principal directions."""
    check_matrices("pca_lowrank", A)
    most = min(A.shape[-2:])
    q = min(6, most) if q is None else q
    if not 0 <= q <= most or niter < 0:
        raise ValueError(
            f"pca_lowrank: got q={q}, niter={niter}; pass q in [0, {most}], niter >= 0"
        )
    return svd_lowrank(A, q, niter, A.mean(-2, keepdim=True) if center else None)
