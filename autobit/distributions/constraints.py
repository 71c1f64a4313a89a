"""The sets in which parameters and samples must lie."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from autobit import linalg
from autobit.core import dtypes
from autobit.tensor import Tensor

__all__ = [
    "Constraint",
    "boolean",
    "dependent",
    "dependent_property",
    "greater_than",
    "greater_than_eq",
    "half_open_interval",
    "independent",
    "integer_interval",
    "interval",
    "is_dependent",
    "less_than",
    "lower_cholesky",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "positive_definite",
    "positive_integer",
    "real",
    "real_vector",
    "simplex",
    "symmetric",
    "unit_interval",
]


class Constraint:
    """A set of values, each of which spans the last `event_dim` dimensions of a tensor."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """For each value, whether it is in the set."""
        raise NotImplementedError(f"{type(self).__name__} has no check; define one")


class _Set(Constraint):
    def __init__(self, name: str, test: Callable[[Tensor], Tensor], **attributes: Any) -> None:
        self._name, self._test = name, test
        vars(self).update(attributes)

    def check(self, value: Tensor) -> Tensor:
        return self._test(value)

    def __repr__(self) -> str:
        return self._name


class _Dependent(Constraint):
    def check(self, value: Tensor) -> Tensor:
        raise ValueError("check: this constraint depends on other values; ask an instance for it")


def is_dependent(constraint: object) -> bool:
    """Whether the set is known only once the distribution's other parameters are."""
    return isinstance(constraint, _Dependent)


class dependent_property(property, _Dependent):
    """A property that gives a constraint, and is itself `dependent` when read from the class."""

    def __init__(self, fn: Any = None, *, is_discrete: bool = False, event_dim: int = 0) -> None:
        super().__init__(fn)
        self.is_discrete, self.event_dim = is_discrete, event_dim

    def __call__(self, fn: Any) -> Any:
        return dependent_property(fn, is_discrete=self.is_discrete, event_dim=self.event_dim)


def _bounded(name: str, test: Callable[[Tensor], Tensor], **attributes: Any) -> Constraint:
    # The values of a tensor stay out of the name, since reading them would break a capture.
    bounds = [x for key, x in attributes.items() if key.endswith("_bound")]
    listed = ", ".join("tensor" if isinstance(x, Tensor) else str(x) for x in bounds)
    return _Set(f"{name}({listed})", test, **attributes)


def greater_than(lower_bound: Any) -> Constraint:
    """The numbers above a bound."""
    return _bounded("greater_than", partial(operator.lt, lower_bound), lower_bound=lower_bound)


def greater_than_eq(lower_bound: Any) -> Constraint:
    """The numbers from a bound on."""
    return _bounded("greater_than_eq", partial(operator.le, lower_bound), lower_bound=lower_bound)


def less_than(upper_bound: Any) -> Constraint:
    """The numbers below a bound."""
    return _bounded("less_than", partial(operator.gt, upper_bound), upper_bound=upper_bound)


def interval(lower_bound: Any, upper_bound: Any) -> Constraint:
    """The numbers between two bounds, both included."""
    bounds = {"lower_bound": lower_bound, "upper_bound": upper_bound}
    return _bounded("interval", partial(_is_within, **bounds), **bounds)


def half_open_interval(lower_bound: Any, upper_bound: Any) -> Constraint:
    """The numbers between two bounds, the upper one left out."""
    bounds = {"lower_bound": lower_bound, "upper_bound": upper_bound}
    return _bounded("half_open_interval", partial(_is_within_half_open, **bounds), **bounds)


def integer_interval(lower_bound: Any, upper_bound: Any) -> Constraint:
    """The whole numbers between two bounds, both included."""
    bounds = {"lower_bound": lower_bound, "upper_bound": upper_bound}
    return _bounded(
        "integer_interval", partial(_is_whole_within, **bounds), is_discrete=True, **bounds
    )


def independent(base_constraint: Any, reinterpreted_batch_ndims: int) -> Constraint:
    """Values with so many more dimensions, whose parts all meet `base_constraint`."""
    count = reinterpreted_batch_ndims
    return _Set(
        f"independent({base_constraint}, {count})",
        partial(_all_parts_meet, base_constraint, count),
        base_constraint=base_constraint,
        reinterpreted_batch_ndims=count,
        is_discrete=base_constraint.is_discrete,
        event_dim=base_constraint.event_dim + count,
    )


# The tests have names, and are no lambdas, so that what holds a constraint can be pickled.
def _all_parts_meet(constraint: Constraint, count: int, x: Tensor) -> Tensor:
    parts = constraint.check(x)
    return parts.flatten(-count).all(-1) if count else parts


def _is_within(x: Tensor, lower_bound: Any, upper_bound: Any) -> Tensor:
    return (x >= lower_bound) & (x <= upper_bound)


def _is_within_half_open(x: Tensor, lower_bound: Any, upper_bound: Any) -> Tensor:
    return (x >= lower_bound) & (x < upper_bound)


def _is_whole_within(x: Tensor, lower_bound: Any, upper_bound: Any) -> Tensor:
    return (x % 1 == 0) & _is_within(x, lower_bound, upper_bound)


def _is_number(x: Tensor) -> Tensor:
    return x == x


def _is_bit(x: Tensor) -> Tensor:
    return (x == 0) | (x == 1)


def _is_one_hot(x: Tensor) -> Tensor:
    return _is_bit(x).all(-1) & (x.sum(-1) == 1)


def _is_simplex(x: Tensor) -> Tensor:
    slack = max(1e-6, 8 * dtypes.finfo(x.dtype).eps) if x.is_floating_point() else 1e-6
    return (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < slack)


def _is_symmetric(x: Tensor) -> Tensor:
    return x.isclose(x.mT, atol=1e-6).flatten(-2).all(-1)


def _is_positive_definite(x: Tensor) -> Tensor:
    return _is_symmetric(x) & (linalg.cholesky_ex(x.detach())[1] == 0)


def _is_cholesky_factor(x: Tensor) -> Tensor:
    return (x == x.tril()).flatten(-2).all(-1) & (x.diagonal(0, -2, -1) > 0).all(-1)


dependent = _Dependent()
real = _Set("real", _is_number)
real_vector = independent(real, 1)
positive = greater_than(0.0)
nonnegative = greater_than_eq(0.0)
unit_interval = interval(0.0, 1.0)
boolean = _Set("boolean", _is_bit, is_discrete=True)
nonnegative_integer = integer_interval(0, float("inf"))
positive_integer = integer_interval(1, float("inf"))
one_hot = _Set("one_hot", _is_one_hot, is_discrete=True, event_dim=1)
simplex = _Set("simplex", _is_simplex, event_dim=1)
symmetric = _Set("symmetric", _is_symmetric, event_dim=2)
positive_definite = _Set("positive_definite", _is_positive_definite, event_dim=2)
lower_cholesky = _Set("lower_cholesky", _is_cholesky_factor, event_dim=2)
