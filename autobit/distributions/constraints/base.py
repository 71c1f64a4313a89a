"""What a constraint is, and the constraints that are made of others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autobit.distributions.utils import derived
from autobit.ops.copies.joining import cat, stack
from autobit.tensor import Tensor


class Constraint:
    """A set of values, each of which spans the last `event_dim` dimensions of a tensor."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """For each value, whether it is in the set."""
        raise NotImplementedError(f"{type(self).__name__} has no check; define one")

    def __repr__(self) -> str:
        # The values of a tensor stay out of the name, since reading them would break a capture.
        bounds = [
            f"{name}={'tensor' if isinstance(x, Tensor) else x}"
            for name, x in vars(self).items()
            if name.endswith("_bound")
        ]
        return f"{type(self).__name__.lstrip('_')}({', '.join(bounds)})"


class _Dependent(Constraint):
    """A set that only an instance knows. A call gives one with these traits."""

    _is_discrete: Any = NotImplemented
    _event_dim: Any = NotImplemented

    def __init__(
        self, *, is_discrete: Any = NotImplemented, event_dim: Any = NotImplemented
    ) -> None:
        self._is_discrete, self._event_dim = is_discrete, event_dim

    @derived
    def is_discrete(self) -> Any:
        return _known("is_discrete", self._is_discrete)

    @derived
    def event_dim(self) -> Any:
        return _known("event_dim", self._event_dim)

    def __call__(self, **traits: Any) -> Any:
        return _Dependent(
            **{"is_discrete": self._is_discrete, "event_dim": self._event_dim, **traits}
        )

    def check(self, value: Tensor) -> Tensor:
        raise ValueError("check: this constraint depends on other values; ask an instance for it")


def _known(name: str, trait: Any) -> Any:
    if trait is NotImplemented:
        raise NotImplementedError(f"{name} depends on other values; ask an instance's constraint")
    return trait


def is_dependent(constraint: object) -> bool:
    """Whether the set is known only once the distribution's other parameters are."""
    return isinstance(constraint, _Dependent)


class _DependentProperty(property, _Dependent):
    """A property that gives a constraint, and is itself `dependent` when read from the class."""

    def __init__(
        self, fn: Any = None, *, is_discrete: Any = NotImplemented, event_dim: Any = NotImplemented
    ) -> None:
        super().__init__(fn)
        self._is_discrete, self._event_dim = is_discrete, event_dim

    def __call__(self, fn: Any) -> Any:  # type: ignore[override]
        return _DependentProperty(fn, is_discrete=self._is_discrete, event_dim=self._event_dim)


class _IndependentConstraint(Constraint):
    """Values with so many more dimensions, whose parts all meet `base_constraint`."""

    def __init__(self, base_constraint: Any, reinterpreted_batch_ndims: int) -> None:
        if not isinstance(base_constraint, Constraint) or reinterpreted_batch_ndims < 0:
            raise AssertionError(
                f"independent: got {base_constraint!r} and {reinterpreted_batch_ndims}; "
                "pass a constraint and a number of dimensions"
            )
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    @derived
    def is_discrete(self) -> bool:
        return self.base_constraint.is_discrete

    @derived
    def event_dim(self) -> int:
        return self.base_constraint.event_dim + self.reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        parts, count = self.base_constraint.check(value), self.reinterpreted_batch_ndims
        if parts.ndim < count:
            raise ValueError(
                f"{self}: the value has shape {list(value.shape)}; pass one with at least "
                f"{self.event_dim} dimensions"
            )
        return parts.flatten(-count).all(-1) if count else parts

    def __repr__(self) -> str:
        name = type(self).__name__.lstrip("_")
        return f"{name}({self.base_constraint}, {self.reinterpreted_batch_ndims})"


class MixtureSameFamilyConstraint(Constraint):
    """The values that all components allow, where the last batch dimension lists these."""

    def __init__(self, base_constraint: Constraint) -> None:
        self.base_constraint = base_constraint

    @derived
    def is_discrete(self) -> bool:
        return self.base_constraint.is_discrete

    @derived
    def event_dim(self) -> int:
        return self.base_constraint.event_dim

    def check(self, value: Tensor) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_constraint})"


class _Joined(Constraint):
    cseq: list[Constraint]

    @derived
    def is_discrete(self) -> bool:
        return any(part.is_discrete for part in self.cseq)


class _Cat(_Joined):
    """One constraint for each stretch of `dim`. The stretches have these `lengths`, or else 1."""

    def __init__(
        self, cseq: Sequence[Constraint], dim: int = 0, lengths: Sequence[int] | None = None
    ) -> None:
        self.cseq, self.dim = list(cseq), dim
        self.lengths = lengths_for("cat", self.cseq, lengths)

    @derived
    def event_dim(self) -> int:
        return max(part.event_dim for part in self.cseq)

    def check(self, value: Tensor) -> Tensor:
        pieces = zip(self.cseq, value.split(self.lengths, self.dim))
        event_dim, dim = self.event_dim, self.dim % value.ndim
        valid = [widened(part, event_dim).check(piece) for part, piece in pieces]
        return cat(valid, dim) if dim < value.ndim - event_dim else stack(valid).all(0)


class _Stack(_Joined):
    """One constraint for each index of `dim`."""

    def __init__(self, cseq: Sequence[Constraint], dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim

    @derived
    def event_dim(self) -> int:
        inner = max(part.event_dim for part in self.cseq)
        return inner + (self.dim + inner < 0)

    def check(self, value: Tensor) -> Tensor:
        pieces = zip(self.cseq, slices_for("stack", self.cseq, value, self.dim))
        return stack([part.check(piece) for part, piece in pieces], self.dim)


def widened(constraint: Constraint, event_dim: int) -> Constraint:
    """The constraint on each part of events that have `event_dim` dimensions."""
    extra = event_dim - constraint.event_dim
    return _IndependentConstraint(constraint, extra) if extra else constraint


def lengths_for(op: str, parts: Sequence[object], lengths: Sequence[int] | None) -> list[int]:
    listed = [1] * len(parts) if lengths is None else list(lengths)
    if len(listed) != len(parts):
        raise AssertionError(
            f"{op}: got the lengths {listed}; pass {len(parts)}, one for each part"
        )
    return listed


def slices_for(op: str, parts: Sequence[object], value: Tensor, dim: int) -> Sequence[Tensor]:
    if value.size(dim) != len(parts):
        raise AssertionError(
            f"{op}: the value has shape {list(value.shape)}; pass one with {len(parts)} slices "
            f"in dimension {dim}"
        )
    return value.unbind(dim)
