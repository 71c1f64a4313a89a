"""For each kind of constraint, a transform from unconstrained values onto its set."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autobit.distributions import constraints
from autobit.distributions.constraints import Constraint
from autobit.distributions.transforms import (
    AffineTransform,
    CatTransform,
    ComposeTransform,
    CorrCholeskyTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    PositiveDefiniteTransform,
    SigmoidTransform,
    SoftmaxTransform,
    StackTransform,
    StickBreakingTransform,
    Transform,
    identity_transform,
)
from autobit.tensor import Tensor

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]

_Factory = Callable[[Any], Transform]


class ConstraintRegistry:
    """A table of functions that make a transform, which is called with a constraint."""

    def __init__(self) -> None:
        self._registry: dict[type, _Factory] = {}

    def register(self, constraint: Constraint | type, factory: _Factory | None = None) -> Any:
        """Use `factory` for this class of constraints. Without one, this is a decorator."""
        kind = type(constraint) if isinstance(constraint, Constraint) else constraint
        if not (isinstance(kind, type) and issubclass(kind, Constraint)):
            raise TypeError(f"register: got {constraint!r}; pass a Constraint or a subclass of it")
        if factory is None:
            return lambda factory: self.register(kind, factory)
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transform:
        # A subclass may be a smaller set, so the transform of its base would not do.
        if (factory := self._registry.get(type(constraint))) is None:
            raise NotImplementedError(f"there is no transform onto {constraint!r}; register one")
        return factory(constraint)


biject_to = ConstraintRegistry()
biject_to.__doc__ = "A bijection onto the set of a constraint, with a `log_abs_det_jacobian`."
transform_to = ConstraintRegistry()
transform_to.__doc__ = "A map onto the set of a constraint that is simple to optimize through."


def _is(bound: Any, number: int) -> bool:
    return not isinstance(bound, Tensor) and bound == number


def _above(constraint: Any) -> Transform:
    return ComposeTransform([ExpTransform(), AffineTransform(constraint.lower_bound, 1)])


def _below(constraint: Any) -> Transform:
    return ComposeTransform([ExpTransform(), AffineTransform(constraint.upper_bound, -1)])


def _between(constraint: Any) -> Transform:
    low, high = constraint.lower_bound, constraint.upper_bound
    if _is(low, 0) and _is(high, 1):
        return SigmoidTransform()
    return ComposeTransform([SigmoidTransform(), AffineTransform(low, high - low)])


def _fill(registry: ConstraintRegistry) -> None:
    """Register what the two registries do alike."""
    registry.register(constraints.real, lambda _: identity_transform)
    registry.register(constraints.greater_than, _above)
    registry.register(constraints.greater_than_eq, _above)
    registry.register(constraints.less_than, _below)
    registry.register(constraints.interval, _between)
    registry.register(constraints.half_open_interval, _between)
    registry.register(constraints.corr_cholesky, lambda _: CorrCholeskyTransform())
    registry.register(
        constraints.independent,
        lambda c: IndependentTransform(registry(c.base_constraint), c.reinterpreted_batch_ndims),
    )
    registry.register(
        constraints.cat, lambda c: CatTransform([*map(registry, c.cseq)], c.dim, c.lengths)
    )
    registry.register(constraints.stack, lambda c: StackTransform([*map(registry, c.cseq)], c.dim))


_fill(biject_to)
_fill(transform_to)
biject_to.register(constraints.simplex, lambda _: StickBreakingTransform())
transform_to.register(constraints.simplex, lambda _: SoftmaxTransform())
transform_to.register(constraints.lower_cholesky, lambda _: LowerCholeskyTransform())
transform_to.register(constraints.positive_definite, lambda _: PositiveDefiniteTransform())
transform_to.register(constraints.positive_semidefinite, lambda _: PositiveDefiniteTransform())
