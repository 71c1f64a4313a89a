"""The normal distribution over vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from autobit import linalg
from autobit.distributions import constraints
from autobit.distributions.factored import (
    Factored,
    _precision_to_scale_tril as _precision_to_scale_tril,
)
from autobit.distributions.normal import LOG_SQRT_2PI
from autobit.distributions.utils import _standard_normal
from autobit.ops.copies.joining import broadcast_shapes
from autobit.tensor import Tensor


def _batch_mv(bmat: Tensor, bvec: Tensor) -> Tensor:
    """Matrices times vectors, with broadcast batches."""
    return (bvec.unsqueeze(-2) @ bmat.mT).squeeze(-2)


def _batch_mahalanobis(bL: Tensor, bx: Tensor) -> Tensor:
    """The squared lengths of the vectors `bx`, for the covariances with Cholesky factors `bL`."""
    # The vectors that share a factor become the columns of one solve.
    shared = max(bx.ndim + 1 - bL.ndim, 0)
    columns = bx.reshape(math.prod(bx.shape[:shared]), *bx.shape[shared:]).movedim(0, -1)
    squares = linalg.solve_triangular(bL, columns, upper=False).square().sum(-2).movedim(-1, 0)
    return squares.reshape(bx.shape[:shared] + squares.shape[1:])


class MultivariateNormal(Factored):
    """The Gaussian with mean `loc`, given its covariance, the inverse or the Cholesky factor."""

    arg_constraints = {"loc": constraints.real_vector, **Factored._FORMS}
    support = constraints.real_vector
    has_rsample = True
    _batched = tuple(arg_constraints)

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = self._given_form(covariance_matrix, precision_matrix, scale_tril)
        if not loc.ndim or matrix.shape[-2:] != (loc.shape[-1], loc.shape[-1]):
            raise ValueError(
                f"MultivariateNormal: loc has shape {list(loc.shape)} and {name} "
                f"{list(matrix.shape)}; pass vectors, and square matrices of their length"
            )
        batch = broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch, -1)
        setattr(self, name, matrix.expand(*batch, -1, -1))
        super().__init__(batch, loc.shape[-1:], validate_args)
        self._keep_factor(name, matrix)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Release 0.1.0 had another name for it.
        state = {
            "_unbroadcasted_scale_tril" if key == "_factor" else key: x for key, x in state.items()
        }
        getattr(super(), "__setstate__", vars(self).update)(state)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def stddev(self) -> Tensor:
        # A subclass with a variance of its own may have no factor at hand.
        if type(self).variance is not MultivariateNormal.variance:
            return self.variance.sqrt()
        return self._unbroadcasted_scale_tril.norm(dim=-1).expand(self._extended_shape())

    @property
    def variance(self) -> Tensor:
        variances = self._unbroadcasted_scale_tril.square().sum(-1)
        return variances.expand(self._batch_shape + self._event_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _standard_normal(
            self._extended_shape(sample_shape), self.loc.dtype, self.loc.device
        )
        return self.loc + _batch_mv(self._unbroadcasted_scale_tril, noise)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        constant = self._event_shape[0] * LOG_SQRT_2PI
        return self._squared_distance(value) * -0.5 - self._log_volume() - constant

    def entropy(self) -> Tensor:
        constant = self._event_shape[0] * (0.5 + LOG_SQRT_2PI)
        return (self._log_volume() + constant).expand(self._batch_shape)

    def _squared_distance(self, value: Tensor) -> Tensor:
        return _batch_mahalanobis(self._unbroadcasted_scale_tril, value - self.loc)

    def _relative_trace(self, root: Tensor, diagonal: Tensor | None = None) -> Tensor:
        """The trace of the precision times `root @ root.mT + diag(diagonal)`."""
        trace = self._whitened(root).square().sum((-2, -1))
        if diagonal is None:
            return trace
        return trace + (self.precision_matrix.diagonal(0, -2, -1) * diagonal).sum(-1)
