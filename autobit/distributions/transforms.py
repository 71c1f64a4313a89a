"""Invertible functions that know how they change volumes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from autobit.distributions import constraints
from autobit.distributions.constraints import Constraint
from autobit.distributions.utils import broadcast_all, strictly_inside, sum_rightmost
from autobit.nn import functional as F
from autobit.ops.copies.joining import broadcast_shapes
from autobit.tensor import Tensor

__all__ = [
    "AffineTransform",
    "ComposeTransform",
    "ExpTransform",
    "SigmoidTransform",
    "SoftplusTransform",
    "TanhTransform",
    "Transform",
]


class Transform:
    """A subclass defines `_call`, `_inverse`, `log_abs_det_jacobian`, `domain` and `codomain`.

    With `cache_size=1` it remembers its last pair, whose inverse is then exact even where the
    function has saturated.
    """

    bijective = False
    domain: Constraint
    codomain: Constraint

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"{type(self).__name__}: cache_size is {cache_size}; pass 0 or 1")
        self._cache_size = cache_size
        self._cached_x_y: tuple[Any, Any] = None, None

    @property
    def event_dim(self) -> int:
        """The number of last dimensions that are transformed together."""
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        """The inverse transform."""
        return _Inverse(self)

    @property
    def sign(self) -> Any:
        """1 where the function rises, and -1 where it falls."""
        raise NotImplementedError(f"{type(self).__name__} does not define sign")

    def __call__(self, x: Tensor) -> Tensor:
        if x is self._cached_x_y[0]:
            return self._cached_x_y[1]
        return self._remember(x, self._call(x))[1]

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """The logarithm of the factor by which volumes grow at `x`, whose image is `y`."""
        raise NotImplementedError(f"{type(self).__name__} does not define log_abs_det_jacobian")

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape of the result, for an argument of this shape."""
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape of the inverse's result, for an argument of this shape."""
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define _inverse")

    def _inv_call(self, y: Tensor) -> Tensor:
        if y is self._cached_x_y[1]:
            return self._cached_x_y[0]
        return self._remember(self._inverse(y), y)[0]

    def _remember(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        if self._cache_size:
            self._cached_x_y = x, y
        return x, y


class _Inverse(Transform):
    def __init__(self, original: Transform) -> None:
        super().__init__()
        self._original, self.bijective = original, original.bijective
        self.domain, self.codomain = original.codomain, original.domain

    @property
    def inv(self) -> Transform:
        return self._original

    @property
    def sign(self) -> Any:
        return self._original.sign

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._original.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._original.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._original.forward_shape(shape)

    def _call(self, x: Tensor) -> Tensor:
        return self._original._inv_call(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._original(y)


class ComposeTransform(Transform):
    """Transforms applied in turn."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = list(parts)
        self.bijective = all(part.bijective for part in parts)
        # The fewest event dimensions at the start that leave every part the ones it needs.
        needed = added = 0
        for part in parts:
            needed = max(needed, part.domain.event_dim - added)
            added += part.codomain.event_dim - part.domain.event_dim
        self.domain = widened(parts[0].domain if parts else constraints.real, needed)
        self.codomain = widened(parts[-1].codomain if parts else constraints.real, needed + added)

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        event_dim = self.domain.event_dim
        total = x.new_zeros(x.shape[: x.ndim - event_dim])
        for part in self.parts:
            image, spare = part(x), event_dim - part.domain.event_dim
            total = total + sum_rightmost(part.log_abs_det_jacobian(x, image), spare)
            x, event_dim = image, spare + part.codomain.event_dim
        return total

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape

    def _call(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for part in reversed(self.parts):
            y = part._inv_call(y)
        return y


def widened(constraint: Constraint, event_dim: int) -> Constraint:
    extra = event_dim - constraint.event_dim
    return constraints.independent(constraint, extra) if extra else constraint


class AffineTransform(Transform):
    """`loc + scale * x`, over events of `event_dim` dimensions."""

    bijective = True

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = widened(constraints.real, event_dim)

    @property
    def sign(self) -> Any:
        return self.scale.sign() if isinstance(self.scale, Tensor) else math.copysign(1, self.scale)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return sum_rightmost(broadcast_all(y, self.scale)[1].abs().log(), self.event_dim)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return broadcast_shapes(shape, *[getattr(x, "shape", ()) for x in (self.loc, self.scale)])

    inverse_shape = forward_shape

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale


class _Rising(Transform):
    """An elementwise function that rises over all real numbers."""

    bijective = True
    domain = constraints.real
    sign = 1


class ExpTransform(_Rising):
    """`exp(x)`."""

    codomain = constraints.positive

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


class SigmoidTransform(_Rising):
    """`sigmoid(x)`, kept away from 0 and 1."""

    codomain = constraints.unit_interval

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -F.softplus(x) - F.softplus(-x)

    def _call(self, x: Tensor) -> Tensor:
        return strictly_inside(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return strictly_inside(y).logit()


class SoftplusTransform(_Rising):
    """`log(1 + exp(x))`."""

    codomain = constraints.positive

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -F.softplus(-x)

    def _call(self, x: Tensor) -> Tensor:
        return F.softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()


class TanhTransform(_Rising):
    """`tanh(x)`. It saturates early, so pass `cache_size=1` to score its own samples."""

    codomain = constraints.interval(-1.0, 1.0)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return 2 * (math.log(2) - x - F.softplus(-2 * x))

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()
