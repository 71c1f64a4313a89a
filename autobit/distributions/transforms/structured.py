"""Transforms of whole vectors and matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from autobit import linalg
from autobit.core import dtypes
from autobit.core.shapes import Size
from autobit.distributions import constraints
from autobit.distributions.constraints import Constraint
from autobit.distributions.transforms.base import Comparable, split_shape
from autobit.distributions.utils import derived, tril_matrix_to_vec, vec_to_tril_matrix
from autobit.nn import functional as F
from autobit.ops.creation.filled import eye
from autobit.ops.creation.ranges import arange
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.tensor import Tensor

_REAL_MATRIX = constraints.independent(constraints.real, 2)


def _sums_before(x: Tensor) -> Tensor:
    """For each place in the last dimension and one more, the sum of all that is before it."""
    return F.pad(x.cumsum(-1), (1, 0))


def _sums_after(x: Tensor) -> Tensor:
    """For each place in the last dimension but the last, the sum of all that is after it."""
    return x[..., 1:].flip(-1).cumsum(-1).flip(-1)


class ReshapeTransform(Comparable):
    """Events of shape `in_shape`, laid out in `out_shape`."""

    bijective = True

    def __init__(
        self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(
                f"ReshapeTransform: got {list(in_shape)} and {list(out_shape)}; "
                "pass shapes with the same number of elements"
            )

    @derived
    def domain(self) -> Constraint:
        return constraints.independent(constraints.real, len(self.in_shape))

    @derived
    def codomain(self) -> Constraint:
        return constraints.independent(constraints.real, len(self.out_shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(self._batch_of(x.shape, self.in_shape))

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._batch_of(shape, self.in_shape) + self.out_shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._batch_of(shape, self.out_shape) + self.in_shape

    def _batch_of(self, shape: Sequence[int], event: Size) -> Size:
        batch, found = split_shape(self, shape, len(event))
        if found != event:
            raise ValueError(
                f"ReshapeTransform: got shape {list(shape)}; pass one that ends in {list(event)}"
            )
        return batch

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def _settings(self) -> tuple[Any, ...]:
        return self.in_shape, self.out_shape


class SoftmaxTransform(Comparable):
    """`softmax(x)` along the last dimension. It forgets a shift, so it is not bijective."""

    domain = constraints.real_vector
    codomain = constraints.simplex

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        split_shape(self, shape, 1)
        return shape

    inverse_shape = forward_shape

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


class StickBreakingTransform(Comparable):
    """Each element breaks its share off what is left of 1, and the rest is one more element.

    Zeros give equal pieces.
    """

    bijective = True
    domain = constraints.real_vector
    codomain = constraints.simplex

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self._log_pieces(x).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        batch, (length,) = split_shape(self, shape, 1)
        return Size((*batch, length + 1))

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        batch, (length,) = split_shape(self, shape, 1)
        return Size((*batch, length - 1))

    def _call(self, x: Tensor) -> Tensor:
        # The totals of long vectors stay within rounding of 1 only in double precision.
        pieces = rounded_to(self._log_pieces(doubled(x)).exp(), x.dtype)
        return pieces.clamp_min(dtypes.finfo(pieces.dtype).tiny)

    def _inverse(self, y: Tensor) -> Tensor:
        rests = _sums_after(y).clamp_min(dtypes.finfo(y.dtype).tiny)
        return y[..., :-1].log() - rests.log() + self._log_rivals(rests)

    def _log_pieces(self, x: Tensor) -> Tensor:
        log_odds = x - self._log_rivals(x)
        return F.pad(F.logsigmoid(log_odds), (0, 1)) + _sums_before(F.logsigmoid(-log_odds))

    def _log_rivals(self, x: Tensor) -> Tensor:
        """The logarithm of the number of pieces that follow each."""
        return arange(x.shape[-1], 0, -1, dtype=x.dtype, device=x.device).log()


class CorrCholeskyTransform(Comparable):
    """A vector of `n * (n - 1) / 2` numbers to the Cholesky factor of a correlation matrix.

    Along a row, each element is `tanh(x)` times the length that the row has left.
    """

    bijective = True
    domain = constraints.real_vector
    codomain = constraints.corr_cholesky

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor, intermediates: None = None) -> Tensor:
        shrinkage = vec_to_tril_matrix(_log_sech(x), -1)
        lengths = _sums_before(shrinkage)[..., :-1].tril(-1)
        return (2 * shrinkage + lengths).sum((-2, -1))

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        batch, (count,) = split_shape(self, shape, 1)
        side = math.isqrt(2 * count) + 1
        if side * (side - 1) != 2 * count:
            raise ValueError(f"CorrCholeskyTransform: got {count} numbers; pass n * (n - 1) / 2")
        return Size((*batch, side, side))

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        batch, (rows, columns) = split_shape(self, shape, 2)
        if rows != columns:
            raise ValueError(
                f"CorrCholeskyTransform: got shape {list(shape)}; pass square matrices"
            )
        return Size((*batch, rows * (rows - 1) // 2))

    def _call(self, x: Tensor) -> Tensor:
        shares = vec_to_tril_matrix(x.tanh(), -1)
        lengths = _sums_before(vec_to_tril_matrix(_log_sech(x), -1))[..., :-1].exp()
        lengths = lengths.clamp_min(dtypes.finfo(lengths.dtype).tiny)
        return (shares + eye(shares.shape[-1], dtype=shares.dtype, device=x.device)) * lengths

    def _inverse(self, y: Tensor) -> Tensor:
        rests = tril_matrix_to_vec(F.pad(_sums_after(y.square()), (0, 1)), -1)
        return (tril_matrix_to_vec(y, -1) * rests.rsqrt()).asinh()


def _log_sech(x: Tensor) -> Tensor:
    return math.log(2) - x - F.softplus(-2 * x)


class LowerCholeskyTransform(Comparable):
    """The lower triangle of a matrix, with `exp` of its diagonal."""

    domain = _REAL_MATRIX
    codomain = constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class PositiveDefiniteTransform(Comparable):
    """The matrix whose Cholesky factor `LowerCholeskyTransform` gives."""

    domain = _REAL_MATRIX
    codomain = constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        factor = LowerCholeskyTransform()(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(linalg.cholesky(y))
