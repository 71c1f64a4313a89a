"""The Kullback-Leibler divergence, and the table of the pairs that have a formula."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autobit.distributions.distribution import Distribution
from autobit.tensor import Tensor

__all__ = ["kl_divergence", "register_kl"]

_Formula = Callable[[Any, Any], Tensor]
_KL_REGISTRY: dict[tuple[type, type], _Formula] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_Formula], _Formula]:
    """A decorator that makes a function of `(p, q)` the divergence for these two classes."""
    for given in type_p, type_q:
        if not isinstance(given, type):
            raise TypeError(f"register_kl: got {given!r}; pass a class of distributions")

    def register(formula: _Formula) -> _Formula:
        _KL_REGISTRY[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The expectation of `log p - log q` under `p`.

    The formula is that of the nearest class of `p` that has one, and then of the nearest of `q`.
    """
    for type_p in type(p).__mro__:
        for type_q in type(q).__mro__:
            if formula := _KL_REGISTRY.get((type_p, type_q)):
                return formula(p, q)
    raise no_formula(p, q)


def no_formula(p: Distribution, q: Distribution, case: str = "") -> NotImplementedError:
    return NotImplementedError(
        f"kl_divergence: there is no formula for {type(p).__name__} and {type(q).__name__}{case}; "
        "add one with register_kl, or average log_prob over samples"
    )
