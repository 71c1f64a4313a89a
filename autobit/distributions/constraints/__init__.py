"""The sets in which parameters and samples must lie."""

from typing import Any

from autobit.distributions.constraints.arrays import (
    _CorrCholesky as _CorrCholesky,
    _LowerCholesky as _LowerCholesky,
    _LowerTriangular as _LowerTriangular,
    _Multinomial as _Multinomial,
    _OneHot as _OneHot,
    _PositiveDefinite as _PositiveDefinite,
    _PositiveSemidefinite as _PositiveSemidefinite,
    _Simplex as _Simplex,
    _Square as _Square,
    _Symmetric as _Symmetric,
)
from autobit.distributions.constraints.base import (
    Constraint as Constraint,
    MixtureSameFamilyConstraint as MixtureSameFamilyConstraint,
    _Cat as _Cat,
    _Dependent as _Dependent,
    _DependentProperty as _DependentProperty,
    _IndependentConstraint as _IndependentConstraint,
    _Stack as _Stack,
    is_dependent,
)
from autobit.distributions.constraints.numbers import (
    _Boolean as _Boolean,
    _GreaterThan as _GreaterThan,
    _GreaterThanEq as _GreaterThanEq,
    _HalfOpenInterval as _HalfOpenInterval,
    _IntegerGreaterThan as _IntegerGreaterThan,
    _IntegerInterval as _IntegerInterval,
    _IntegerLessThan as _IntegerLessThan,
    _Interval as _Interval,
    _LessThan as _LessThan,
    _Real as _Real,
)

__all__ = [
    "Constraint", "MixtureSameFamilyConstraint", "boolean", "cat", "corr_cholesky", "dependent",
    "dependent_property", "greater_than", "greater_than_eq", "half_open_interval", "independent",
    "integer_interval", "interval", "is_dependent", "less_than", "lower_cholesky",
    "lower_triangular", "multinomial", "nonnegative", "nonnegative_integer", "one_hot", "positive",
    "positive_definite", "positive_integer", "positive_semidefinite", "real", "real_vector",
    "simplex", "square", "stack", "symmetric", "unit_interval",
]  # fmt: skip

cat = _Cat
dependent_property = _DependentProperty
greater_than = _GreaterThan
greater_than_eq = _GreaterThanEq
half_open_interval = _HalfOpenInterval
independent = _IndependentConstraint
integer_interval = _IntegerInterval
interval = _Interval
less_than = _LessThan
multinomial = _Multinomial
stack = _Stack

boolean = _Boolean()
corr_cholesky = _CorrCholesky()
dependent = _Dependent()
lower_cholesky = _LowerCholesky()
lower_triangular = _LowerTriangular()
nonnegative = _GreaterThanEq(0.0)
nonnegative_integer = _IntegerGreaterThan(0)
one_hot = _OneHot()
positive = _GreaterThan(0.0)
positive_definite = _PositiveDefinite()
positive_integer = _IntegerGreaterThan(1)
positive_semidefinite = _PositiveSemidefinite()
real = _Real()
real_vector = _IndependentConstraint(real, 1)
simplex = _Simplex()
square = _Square()
symmetric = _Symmetric()
unit_interval = _Interval(0.0, 1.0)


class _Set(Constraint):
    """Any constraint in a pickle of release 0.1.0. It becomes the one that its name stands for."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        name = state["_name"].partition("(")[0]
        if name not in __all__:
            raise ValueError(f"the pickle holds a constraint named {name!r}, which does not exist")
        present = globals()[name]
        self.__class__ = present if isinstance(present, type) else type(present)
        vars(self).update({key: x for key, x in state.items() if not key.startswith("_")})


def _former_test() -> None:
    """Such a pickle also names the function that did the check, which `_Set` drops."""


_all_parts_meet = _is_bit = _is_cholesky_factor = _is_number = _is_one_hot = _former_test
_is_positive_definite = _is_simplex = _is_symmetric = _former_test
_is_whole_within = _is_within = _is_within_half_open = _former_test
