"""What a transform is, and its inverse."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from autobit.core.shapes import Size
from autobit.distributions.constraints import Constraint
from autobit.distributions.utils import _sum_rightmost, derived
from autobit.tensor import Tensor


class Transform:
    """A subclass defines `_call`, `_inverse`, `log_abs_det_jacobian`, `domain` and `codomain`.

    With `cache_size=1` it remembers its last pair, whose inverse is then exact even where the
    function has saturated.
    """

    bijective = False
    domain: Constraint
    codomain: Constraint
    _cache_size = 0
    _cached_x_y: tuple[Any, Any] = None, None

    def __init__(self, cache_size: int = 0) -> None:
        self._start_cache(cache_size)
        super().__init__()  # a subclass may be a module too

    @property
    def event_dim(self) -> int:
        """The number of last dimensions that are transformed together."""
        before, after = self.domain.event_dim, self.codomain.event_dim
        if before != after:
            raise ValueError(
                f"{type(self).__name__}: events go from {before} to {after} dimensions; "
                "use domain.event_dim or codomain.event_dim"
            )
        return before

    @property
    def inv(self) -> Transform:
        """The inverse transform."""
        return _InverseTransform(self)

    @property
    def sign(self) -> Any:
        """1 where the function rises, and -1 where it falls."""
        raise NotImplementedError(f"{type(self).__name__} does not define sign")

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same function, remembering this many pairs."""
        if cache_size == self._cache_size:
            return self
        new = copy.copy(self)
        new._start_cache(cache_size)
        new._cache_parts()
        return new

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

    def _start_cache(self, cache_size: int) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"{type(self).__name__}: cache_size is {cache_size}; pass 0 or 1")
        self._cache_size, self._cached_x_y = cache_size, (None, None)

    def _cache_parts(self) -> None:
        """Give this transform's cache size to those of which it is made."""

    def _remember(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        if self._cache_size:
            self._cached_x_y = x, y
        return x, y


class Comparable(Transform):
    """Equal to another of its class that has the same `_settings`. Sets still go by identity."""

    __hash__ = object.__hash__

    def __eq__(self, other: Any) -> bool:
        if type(other) is not type(self):
            return False
        return self is other or all(map(_are_equal, self._settings(), other._settings()))

    def _settings(self) -> tuple[Any, ...]:
        return ()


def _are_equal(first: Any, second: Any) -> bool:
    same = first == second
    return bool(same.all() if isinstance(same, Tensor) else same)


class _InverseTransform(Comparable):
    """A transform run backwards. It shares the cache of the original."""

    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._original = transform

    @derived
    def domain(self) -> Constraint:
        return self._original.codomain

    @derived
    def codomain(self) -> Constraint:
        return self._original.domain

    @derived
    def bijective(self) -> bool:
        return self._original.bijective

    @property
    def inv(self) -> Transform:
        return self._original

    _inv = inv

    @property
    def sign(self) -> Any:
        return self._original.sign

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._original.with_cache(cache_size).inv

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._original.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._original.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._original.forward_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._original!r})"

    def _call(self, x: Tensor) -> Tensor:
        return self._original._inv_call(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._original(y)

    def _remember(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return x, y

    def _settings(self) -> tuple[Any, ...]:
        return (self._original,)


def growth_of(transform: Transform, x: Tensor, y: Tensor, spare: int) -> Tensor:
    """`log_abs_det_jacobian`, over events with `spare` more dimensions than the transform's."""
    growth = transform.log_abs_det_jacobian(x, y)
    # That of `StackTransform` keeps its dimension, even where this is a part of the event.
    batch = max(x.ndim - transform.domain.event_dim, y.ndim - transform.codomain.event_dim)
    return _sum_rightmost(growth, spare + max(getattr(growth, "ndim", 0) - batch, 0))


def split_shape(transform: Transform, shape: Sequence[int], event_dim: int) -> tuple[Size, Size]:
    """The batch and the event of a shape."""
    cut = len(shape) - event_dim
    if cut < 0:
        raise ValueError(
            f"{type(transform).__name__}: got shape {list(shape)}; "
            f"pass at least {event_dim} dimensions"
        )
    return Size(shape[:cut]), Size(shape[cut:])
