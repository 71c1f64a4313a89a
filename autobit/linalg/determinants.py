"""Determinants. The first two derivatives of `det` hold at singular matrices too."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from autobit.dispatch import Op
from autobit.linalg import shape_rules
from autobit.linalg.matrices import (
    Grads,
    Outs,
    check_matrices,
    identity_like,
    main_diagonal,
    per_matrix,
)
from autobit.linalg.solving import inverted
from autobit.linalg.ties import QUOTIENT
from autobit.ops.copies.writes import Out, deliver, deliver_all
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.reductions.numpy_keywords import second_names
from autobit.ops.shape_rules import row_major
from autobit.targets.numpy import lapack

if TYPE_CHECKING:
    from autobit.tensor import Tensor


class SignAndLog(NamedTuple):
    """A determinant, as `sign * exp(logabsdet)`."""

    sign: Tensor
    logabsdet: Tensor


def _third_derivative(grad: Tensor, a: Tensor, direction: Tensor) -> Tensor:
    a = a.conj()
    inverse = inverted(a)
    e, g = inverse @ direction.conj(), inverse @ grad
    e_trace, g_trace, eg_trace = (per_matrix(main_diagonal(x).sum(-1)) for x in (e, g, e @ g))
    mixed = (e @ g + g @ e - g_trace * e - e_trace * g) @ inverse
    return per_matrix(DET(a)) * ((e_trace * g_trace - eg_trace) * inverse + mixed).mT


def _slogdet_rule(grads: Grads, a: Tensor, out: Sequence[Tensor]) -> Tensor:
    sign_grad, log_grad = grads
    scale = out[1].new_zeros(()) if log_grad is None else log_grad
    if a.is_complex() and sign_grad is not None:
        scale = scale + 1j * (sign_grad * out[0].conj()).imag
    # A singular matrix has no derivative, but spreads no NaN from a loss that ignores it.
    singular = out[0] == 0
    regular = WHERE(per_matrix(singular), identity_like(a), a)
    scale = QUOTIENT(scale, (~singular).to(out[1]._dtype))
    return per_matrix(scale) * inverted(regular).mH


COFACTORS_SLOPE: Op = Op(
    "cofactors_slope",
    lapack.cofactors_slope,
    [_third_derivative, lambda grad, a: COFACTORS_SLOPE(a.conj(), grad)],
    shape=shape_rules.cofactors_slope,
    core_dims=2,
)
COFACTORS = Op(
    "cofactors",
    lapack.cofactors,
    [lambda grad, a: COFACTORS_SLOPE(a.conj(), grad)],
    shape=row_major,
    core_dims=2,
)
DET: Op = Op(
    "det",
    lapack.det,
    [lambda grad, a: per_matrix(grad) * COFACTORS(a).conj()],
    shape=shape_rules.det,
    can_fail=False,
    core_dims=2,
)
SLOGDET = Op(
    "slogdet",
    lapack.slogdet,
    [_slogdet_rule],
    shape=shape_rules.slogdet,
    can_fail=False,
    core_dims=2,
)


@second_names(input="A")
def det(A: Tensor, *, out: Out = None) -> Tensor:
    """The determinant of each matrix."""
    check_matrices("linalg.det", A, square=True)
    return deliver("linalg.det", DET(A), out)


@second_names(input="A")
def slogdet(A: Tensor, *, out: Outs = None) -> SignAndLog:
    """The determinant's sign or phase, and the logarithm of its magnitude, without overflow."""
    check_matrices("linalg.slogdet", A, square=True)
    return SignAndLog(*deliver_all("linalg.slogdet", SLOGDET.results(A), out))


def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant, without overflow. NaN for a negative real one."""
    check_matrices("logdet", input, square=True)
    sign, magnitude = SLOGDET.results(input)
    return sign.log() + magnitude if input.is_complex() else WHERE(sign < 0, math.nan, magnitude)
