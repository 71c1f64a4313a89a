"""Densities and divergences, as functions of the parameters. SciPy is the reference."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special, stats

import autobit
from autobit import distributions as d
from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.distributions.dirichlet_draw import dirichlet_grad, sample_dirichlet
from autobit.distributions.standard_gamma import GAMMA_SLOPE
from autobit.testing.opinfo import (
    ALL,
    FLOATS,
    ErrorInput,
    Maker,
    OpInfo,
    Sample,
)


def _info(name: str, function: Any, samples: Any, reference: Any, **options: Any) -> OpInfo:
    return OpInfo(
        f"distributions.{name}", samples, reference, FLOATS[2:], function=function, **options
    )


def _located(make: Maker) -> Iterator[Sample]:
    yield Sample(make(3), make((2, 1), low=0.5), make((2, 3)))


def _vectors(make: Maker) -> Iterator[Sample]:
    yield Sample(make(2), make((2, 2)), make((3, 2)))


def _covariance(root: Any, identity: Any) -> Any:
    return root / 8 + root.T / 8 + (abs(root) / 4).sum() * identity


def _gamma_slope(a: Array, x: Array) -> Array:
    return (
        (stats.gamma.cdf(x, a - 1e-6) - stats.gamma.cdf(x, a + 1e-6)) / 2e-6 / stats.gamma.pdf(x, a)
    )


def _dirichlet_slope(x: Array, a: Array, total: Array) -> Array:
    before, after = (stats.beta.cdf(x, a + step, total - a) for step in (-1e-6, 1e-6))
    return (before - after) / 2e-6 / stats.beta.pdf(x, a, total - a) / (1 - x)


def _shares(make: Maker) -> Iterator[Sample]:
    ranges = (0.1, 0.9), (0.5, 2), (3, 4)
    yield Sample(*[make(3, low=low, high=high, constant=True) for low, high in ranges])


OPINFOS = [
    _info(
        "Normal",
        lambda loc, scale, x: d.Normal(loc, scale).log_prob(x),
        _located,
        lambda loc, scale, x: stats.norm(loc, scale).logpdf(x),
        errors=lambda make: [
            ErrorInput(Sample(make(2), make.of([1, -3]), make(2)), ValueError, "scale .* holds -3")
        ],
    ),
    _info(
        "Laplace",
        lambda loc, scale, x: d.Laplace(loc, scale).cdf(x),
        _located,
        lambda loc, scale, x: stats.laplace(loc, scale).cdf(x),
    ),
    _info(
        "Categorical",
        lambda logits, x: d.Categorical(logits=logits).log_prob(x),
        lambda make: [Sample(make((2, 3)), make.index((2, 1), 3))],
        lambda logits, x: special.log_softmax(logits, -1)[np.arange(2), x],
    ),
    _info(
        "MultivariateNormal",
        lambda loc, root, x: d.MultivariateNormal(
            loc, _covariance(root, autobit.eye(2, dtype=root.dtype, device=root.device))
        ).log_prob(x),
        _vectors,
        lambda loc, root, x: stats.multivariate_normal(loc, _covariance(root, np.eye(2))).logpdf(x),
        eager_in=ALL,
    ),
    _info(
        "Gamma",
        lambda a: d.Gamma(a, 2).sample(),
        lambda make: [Sample(make(3, low=0.5))],
        None,
        random=True,
        differentiable=False,
        eager_in=ALL,
    ),
    _info(
        "gamma_slope",
        GAMMA_SLOPE,
        lambda make: [Sample(make(3, low=0.5, constant=True), make(3, low=0.1, constant=True))],
        _gamma_slope,
        differentiable=False,
        tolerances={dtypes.float64: (1e-6, 1e-6)},
        eager_in=ALL,
    ),
    _info(
        "sample_dirichlet",
        sample_dirichlet,
        lambda make: [Sample(make((2, 3), low=0.5, constant=True))],
        None,
        random=True,
        differentiable=False,
        eager_in=ALL,
    ),
    _info(
        "dirichlet_grad",
        dirichlet_grad,
        _shares,
        _dirichlet_slope,
        differentiable=False,
        tolerances={dtypes.float64: (1e-6, 1e-6)},
        eager_in=ALL,
    ),
    _info(
        "kl_divergence",
        lambda p, q: d.kl_divergence(d.Categorical(p), d.Categorical(logits=q)),
        lambda make: [Sample(make((2, 3), low=0.5), make(3))],
        lambda p, q: stats.entropy(p, special.softmax(q), axis=-1),
        range_limits={"largest": "each log probability must fit"},
    ),
]
