"""The slopes of the scaled Bessel functions far from the origin."""

import numpy as np
import pytest
from scipy import special

import autobit as ab

I_SCALE, K_SCALE = 1 / np.sqrt(2 * np.pi), np.sqrt(np.pi / 2)
# Each with SciPy's function, and the `c` for which it tends to `c / sqrt(x)`.
FUNCTIONS = [
    (ab.special.i0e, special.i0e, I_SCALE),
    (ab.special.i1e, special.i1e, I_SCALE),
    (ab.special.scaled_modified_bessel_k0, special.k0e, K_SCALE),
    (ab.special.scaled_modified_bessel_k1, special.k1e, K_SCALE),
]


def slopes(function, points, dtype=ab.float64):
    x = ab.tensor(points, dtype=dtype, requires_grad=True)
    (first,) = ab.autograd.grad(function(x).sum(), x, create_graph=True)
    return first.tolist(), ab.autograd.grad(first.sum(), x)[0].tolist()


@pytest.mark.parametrize(("function", "reference", "scale"), FUNCTIONS)
def test_slopes_match_differences_on_both_sides_of_the_switch(function, reference, scale):
    x = np.array([49, 50, 51, 300, 1e6, *([-49, -51, -1e6] if scale == I_SCALE else [])])
    below, at, above = (reference(x * (1 + step)) for step in (-1e-4, 0, 1e-4))
    first, second = slopes(function, x)
    np.testing.assert_allclose(first, (above - below) / (2e-4 * x), 1e-7)
    np.testing.assert_allclose(second, (above - 2 * at + below) / (1e-4 * x) ** 2, 1e-5)


@pytest.mark.parametrize("dtype", [ab.float32, ab.float64])
@pytest.mark.parametrize(("function", "reference", "scale"), FUNCTIONS)
def test_slopes_follow_the_limit(function, reference, scale, dtype):
    x = np.array([1e8, 1e10, 1e14, np.inf])
    first, second = slopes(function, x, dtype)
    np.testing.assert_allclose(first, -0.5 * scale * x**-1.5, 1e-5)
    np.testing.assert_allclose(second, 0.75 * scale * x**-2.5, 1e-5)
