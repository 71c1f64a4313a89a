"""Gamma samples, differentiable in their concentration with their quantile held fixed."""

from __future__ import annotations

import numpy as np

from autobit.core import libraries
from autobit.core.dtypes import limits_of
from autobit.core.layout import Array
from autobit.dispatch import Op
from autobit.ops.random.generator import Generator, default_generator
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


def _slope(concentration: Array, sample: Array) -> Array:
    special = libraries.scipy_special()
    a, x = concentration.astype(np.float64), sample.astype(np.float64)
    step = _RELATIVE_STEP * np.minimum(a, np.sqrt(a))
    # The smaller tail is the precise one, and its logarithm is close to linear in `a`.
    is_low = special.gammainc(a, x) < 0.5
    before, at, after = (
        np.log(np.where(is_low, special.gammainc(b, x), special.gammaincc(b, x)))
        for b in (a - step, a, a + step)
    )
    log_density = special.xlogy(a - 1, x) - x - special.gammaln(a)
    slope = np.exp(at - log_density) * np.abs(after - before) / (2 * step)
    return np.array(np.where(np.isinf(at), 0, slope), sample.dtype, order="C")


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


def standard_gamma(concentration: Tensor) -> Tensor:
    floating = concentration if concentration.is_floating_point() else concentration * 1.0
    return STANDARD_GAMMA(floating, generator=default_generator)
