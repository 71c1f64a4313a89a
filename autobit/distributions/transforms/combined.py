"""Transforms that are made of others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from autobit.distributions import constraints
from autobit.distributions.constraints import Constraint
from autobit.distributions.constraints.base import lengths_for, slices_for, widened
from autobit.distributions.transforms.base import Comparable, Transform, growth_of, split_shape
from autobit.distributions.utils import derived
from autobit.ops.copies.joining import cat, stack
from autobit.tensor import Tensor


def _checked(op: str, parts: Sequence[Transform]) -> list[Transform]:
    listed = list(parts)
    if not all(isinstance(part, Transform) for part in listed):
        raise AssertionError(f"{op}: got {listed}; pass transforms")
    return listed


class ComposeTransform(Comparable):
    """Transforms applied in turn."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = list(parts)
        if cache_size:
            self._cache_parts()

    @derived
    def bijective(self) -> bool:
        return all(part.bijective for part in self.parts)

    @derived
    def domain(self) -> Constraint:
        return (
            widened(self.parts[0].domain, self._event_dims()[0]) if self.parts else constraints.real
        )

    @derived
    def codomain(self) -> Constraint:
        return (
            widened(self.parts[-1].codomain, self._event_dims()[1])
            if self.parts
            else constraints.real
        )

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    @property
    def inv(self) -> Transform:
        return ComposeTransform([part.inv for part in reversed(self.parts)])

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        event_dim, terms = self._event_dims()[0], []
        for count, part in enumerate(self.parts, 1):
            image = y if count == len(self.parts) else part(x)
            spare = event_dim - part.domain.event_dim
            terms.append(growth_of(part, x, image, spare))
            x, event_dim = image, spare + part.codomain.event_dim
        return sum(terms[1:], terms[0]) if terms else x.new_zeros(x.shape)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.parts))})"

    def _event_dims(self) -> tuple[int, int]:
        """The fewest at the start that leave every part the ones it needs, and those at the end."""
        needed = added = 0
        for part in self.parts:
            taken = part.domain.event_dim
            needed = max(needed, taken - added)
            added += part.codomain.event_dim - taken
        return needed, needed + added

    def _call(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for part in reversed(self.parts):
            y = part.inv(y)
        return y

    def _cache_parts(self) -> None:
        self.parts = [part.with_cache(self._cache_size) for part in self.parts]

    def _settings(self) -> tuple[Any, ...]:
        return (self.parts,)


identity_transform = ComposeTransform([])


class IndependentTransform(Comparable):
    """`base_transform`, with so many more dimensions counted as part of the event."""

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.base_transform = base_transform
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        if cache_size:
            self._cache_parts()

    @derived
    def bijective(self) -> bool:
        return self.base_transform.bijective

    @derived
    def domain(self) -> Constraint:
        return constraints.independent(self.base_transform.domain, self.reinterpreted_batch_ndims)

    @derived
    def codomain(self) -> Constraint:
        return constraints.independent(self.base_transform.codomain, self.reinterpreted_batch_ndims)

    @property
    def sign(self) -> Any:
        return self.base_transform.sign

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return growth_of(self.base_transform, x, y, self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_transform!r}, {self.reinterpreted_batch_ndims})"

    def _call(self, x: Tensor) -> Tensor:
        split_shape(self, x.shape, self.domain.event_dim)
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        split_shape(self, y.shape, self.codomain.event_dim)
        return self.base_transform.inv(y)

    def _cache_parts(self) -> None:
        self.base_transform = self.base_transform.with_cache(self._cache_size)

    def _settings(self) -> tuple[Any, ...]:
        return self.base_transform, self.reinterpreted_batch_ndims


class _Piecewise(Transform):
    """A transform for each piece into which dimension `dim` is cut."""

    def __init__(self, tseq: Sequence[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = _checked(type(self).__name__, tseq), dim
        if cache_size:
            self._cache_parts()

    @derived
    def bijective(self) -> bool:
        return all(part.bijective for part in self.transforms)

    def _slice(self, z: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError

    def _join(self, pieces: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def _call(self, x: Tensor) -> Tensor:
        return self._join([part(piece) for part, piece in zip(self.transforms, self._slice(x))])

    def _inverse(self, y: Tensor) -> Tensor:
        return self._join([part.inv(piece) for part, piece in zip(self.transforms, self._slice(y))])

    def _growths(self, x: Tensor, y: Tensor) -> list[Tensor]:
        """Each piece's `log_abs_det_jacobian`, over events as large as those of any piece."""
        largest = max(part.event_dim for part in self.transforms)
        return [
            growth_of(part, source, image, largest - part.event_dim)
            for part, source, image in zip(self.transforms, self._slice(x), self._slice(y))
        ]

    def _cache_parts(self) -> None:
        self.transforms = [part.with_cache(self._cache_size) for part in self.transforms]


class CatTransform(_Piecewise):
    """One transform for each stretch of `dim`. The stretches have these `lengths`, or else 1."""

    def __init__(
        self,
        tseq: Sequence[Transform],
        dim: int = 0,
        lengths: Sequence[int] | None = None,
        cache_size: int = 0,
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = lengths_for("CatTransform", self.transforms, lengths)
        self.length = sum(self.lengths)

    @derived
    def domain(self) -> Constraint:
        return constraints.cat([part.domain for part in self.transforms], self.dim, self.lengths)

    @derived
    def codomain(self) -> Constraint:
        return constraints.cat([part.codomain for part in self.transforms], self.dim, self.lengths)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms, dim = self._growths(x, y), self.dim % x.ndim
        return cat(terms, dim) if dim < x.ndim - self.event_dim else sum(terms[1:], terms[0])

    def _slice(self, z: Tensor) -> Sequence[Tensor]:
        if z.size(self.dim) != self.length:
            raise AssertionError(
                f"CatTransform: got shape {list(z.shape)}; pass one of length {self.length} "
                f"in dimension {self.dim}"
            )
        return z.split(self.lengths, self.dim)

    def _join(self, pieces: list[Tensor]) -> Tensor:
        return cat(pieces, self.dim)


class StackTransform(_Piecewise):
    """One transform for each index of `dim`."""

    @derived
    def domain(self) -> Constraint:
        return constraints.stack([part.domain for part in self.transforms], self.dim)

    @derived
    def codomain(self) -> Constraint:
        return constraints.stack([part.codomain for part in self.transforms], self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self._join(self._growths(x, y))

    def _slice(self, z: Tensor) -> Sequence[Tensor]:
        return slices_for("StackTransform", self.transforms, z, self.dim)

    def _join(self, pieces: list[Tensor]) -> Tensor:
        return stack(pieces, self.dim)
