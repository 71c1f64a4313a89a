"""Gamma samples, differentiable in their concentration with their quantile held fixed."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from autobit.core import libraries
from autobit.core.dtypes import limits_of
from autobit.core.layout import Array
from autobit.dispatch import Op
from autobit.ops.random.generator import Generator, generator_or_default
from autobit.ops.shape_rules import row_major
from autobit.tensor import Tensor

# About the cube root of float64's precision, where a central difference is most exact.
_RELATIVE_STEP = 1e-5


def _draw(concentration: Array, *, generator: Generator) -> Array:
    valid = concentration > 0
    drawn = np.where(
        valid, generator._stream.standard_gamma(np.where(valid, concentration, 1)), np.nan
    )
    return np.array(
        np.maximum(drawn, limits_of(concentration.dtype).tiny), concentration.dtype, order="C"
    )


def quantile_slope(
    tails: Callable[[Array], tuple[Array, Array]], a: Array, log_density: Array
) -> Array:
    """How fast a sample moves with a parameter `a`, given the mass below and above it for each."""
    step = _RELATIVE_STEP * np.minimum(a, np.sqrt(a))
    # The smaller tail is the precise one, and its logarithm is close to linear in `a`.
    masses = [tails(b) for b in (a - step, a, a + step)]
    before, at, after = (np.log(np.where(masses[1][0] < 0.5, *pair)) for pair in masses)
    slope = np.exp(at - log_density) * np.abs(after - before) / (2 * step)
    return np.where(np.isinf(at), 0, slope)


def _slope(concentration: Array, sample: Array) -> Array:
    special = libraries.scipy_special()
    a, x = concentration.astype(np.float64), sample.astype(np.float64)
    log_density = special.xlogy(a - 1, x) - x - special.gammaln(a)
    slope = quantile_slope(
        lambda b: (special.gammainc(b, x), special.gammaincc(b, x)), a, log_density
    )
    return np.array(slope, sample.dtype, order="C")


GAMMA_SLOPE = Op("standard_gamma_slope", _slope, shape=row_major, can_fail=False, core_dims=0)
STANDARD_GAMMA = Op(
    "standard_gamma",
    _draw,
    [lambda grad, concentration, out: grad * GAMMA_SLOPE(concentration, out)],
    takes_narrow_floats=True,
    repeatable=False,
    shape=row_major,
    can_fail=False,
    core_dims=0,
)


def standard_gamma(concentration: Tensor, generator: Generator | None = None) -> Tensor:
    """Samples of `Gamma(concentration, 1)`."""
    source = generator_or_default("standard_gamma", generator, concentration.device)
    floating = concentration if concentration.is_floating_point() else concentration * 1.0
    return STANDARD_GAMMA(floating, generator=source)
