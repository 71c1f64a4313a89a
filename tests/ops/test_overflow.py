"""Results that fit their dtype, although a step of the plain formula would not.

The generated `range` check scales whole tensors. Here sizes differ within one, or runs are long.
"""

import contextlib
import math

import numpy as np
import pytest
from scipy import special

import autobit as ab
from autobit.targets.numpy.plans import large_from

f16, f32, f64, c64 = np.float16, np.float32, np.float64, np.complex64


@pytest.fixture(params=["eager", "loops", "compiled", "vmap", "neg view"])
def run(request):
    """Runs a function of one tensor on an array, in each way in turn."""
    way = request.param

    def run(function, array):
        x = ab.tensor(-array).neg_view() if way == "neg view" else ab.tensor(array)
        if way == "vmap":
            return ab.vmap(function)(ab.stack([ab.ones_like(x), x]))[1].detach().numpy()
        if way == "compiled":
            # Through a bit, which a kernel that mends a replay's result must read too.
            x, function = ab.tensor(-array).neg_view(), ab.compile(function, fullgraph=True)
            function(ab.ones_like(x).neg_view())
        with large_from(1) if way == "loops" else contextlib.nullcontext():
            result = function(x)
        assert way != "compiled" or function.explain().replays == 1
        return result.detach().resolve_conj().resolve_neg().numpy()

    return run


def slope(function):
    return ab.func.grad(lambda x: function(x).real.sum())


def close(got, wanted, rtol=1e-5):
    assert got.shape == np.shape(wanted)
    np.testing.assert_allclose(got, wanted, rtol=rtol, equal_nan=False)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize(("dtype", "size"), [(f32, 1e25), (c64, 1e25), (f64, 1e200)])
def test_std_of_rows_of_very_different_sizes(run, dtype, size):
    sizes = np.array([[size], [1], [1 / size]])
    unit = noise(3, 50) * (1 + 2j if dtype is c64 else 1)
    x, spread = (unit * sizes).astype(dtype), unit.std(1, ddof=1, keepdims=True)
    close(run(lambda x: x.std(1, keepdim=True), x), spread * sizes)
    wanted = (unit - unit.mean(1, keepdims=True)) / 49 / spread
    close(run(slope(lambda x: x.std(1)), x), wanted, 1e-4)


def test_std_of_elements_whose_distance_overflows(run):
    x = np.array([3e38] + [-3e38] * 9, f32)
    close(run(ab.std, x), x.astype(f64).std(ddof=1))


@pytest.mark.parametrize(("dtype", "size"), [(f32, 1e18), (f64, 1e153), (f16, 100)])
def test_var_whose_sum_of_squares_overflows(run, dtype, size):
    wanted = noise(10_000).var(ddof=1) * size**2
    close(run(ab.var, (noise(10_000) * size).astype(dtype)), wanted, 1e-3 if dtype is f16 else 1e-5)


def test_mean_whose_sum_overflows(run):
    close(run(ab.mean, np.full(7, 3e38, f32)), 3e38)


@pytest.mark.parametrize("p", [2, 3, 40, 0.5, -2])
@pytest.mark.parametrize(
    ("dtype", "size"), [(f32, 1e20), (f32, 1e-30), (f64, 1e200), (f64, 1e-200)]
)
def test_norm_whose_powers_overflow_or_vanish(run, p, dtype, size):
    unit = np.array([3.0, -4.0])
    x, norm = (unit * size).astype(dtype), np.linalg.norm(unit, p)
    close(run(lambda x: ab.linalg.norm(x, p), x), norm * size)
    close(run(slope(lambda x: x.norm(p)), x), np.sign(unit) * (abs(unit) / norm) ** (p - 1), 2e-5)


def test_curvature_of_a_norm_whose_square_overflows(run):
    row = slope(lambda x: slope(ab.norm)(x)[0])
    close(run(row, np.array([3e20, -4e20], f32)), np.array([0.64, 0.48]) / 5e20)


@pytest.mark.parametrize(
    ("factors", "wanted"),
    [
        ([1e30, 1e30, 1e-30], 1e30),
        ([1e-30, 1e-30, 1e30], 1e-30),
        ([1e15] * 31 + [0], 0),
        ([2, 0.5] * 20_000, 1),
        ([-(2.0**100)] * 21 + [2.0**-100] * 21, -1),
    ],
)
def test_prod_whose_partial_products_leave_the_range(run, factors, wanted):
    close(run(ab.prod, np.array(factors, f32)), wanted)


@pytest.mark.parametrize(("dtype", "size"), [(f32, 1e15), (c64, 1e15), (f64, 1e200), (f16, 1e4)])
@pytest.mark.parametrize("count", [3, 40])
def test_gradient_of_prod_with_two_zeros_and_large_factors(run, dtype, size, count):
    close(run(slope(ab.prod), np.array([0, 0] + [size] * count, dtype)), np.zeros(count + 2))


def test_gradient_of_prod_whose_partial_products_leave_the_range(run):
    x = np.array([[2.0**100] * 20 + [2.0**-100] * 20, [1] * 39 + [3]], f32)
    close(run(slope(lambda x: x.prod(1)), x), np.array([[1], [3]]) / x.astype(f64))


def test_curvature_of_prod_beside_a_zero(run):
    row = slope(lambda x: slope(ab.prod)(x)[0])
    close(run(row, np.array([1e-30, 0, 1e30, 1e30, 1e-30], f32)), [0, 1e30, 0, 0, 0])


@pytest.mark.parametrize(("down", "up"), [(100, 140), (200, 240)])
def test_gradient_of_cumprod_that_dips_and_recovers(run, down, up):
    x = np.array([0.5] * down + [2.0] * up)
    wanted = np.cumsum(np.cumprod(x)[::-1])[::-1] / x
    close(run(slope(lambda x: x.cumprod(0)), x.astype(f32)), wanted)


@pytest.mark.parametrize(("factor", "count"), [(3, 100), (-1e10, 100)])
def test_gradient_of_cumprod_behind_a_zero(run, factor, count):
    x = np.array([0] + [factor] * count, f32)
    close(run(slope(lambda x: x.cumprod(0)), x)[1:], np.zeros(count))


def test_gradient_of_cumprod_ignores_overflowed_results_that_are_not_used(run):
    close(run(slope(lambda x: x.cumprod(0)[1]), np.full(80, 1e10, f32)), [1e10] * 2 + [0] * 78)


@pytest.mark.parametrize("function", [ab.asinh, ab.acosh])
@pytest.mark.parametrize(("dtype", "size"), [(f32, 1e22), (f64, 1e200)])
def test_gradient_of_asinh_and_acosh_for_large_inputs(run, function, dtype, size):
    close(run(slope(function), np.array([size], dtype)), [1 / size])


@pytest.mark.parametrize("function", [ab.asinh, ab.acosh])
def test_curvature_of_asinh_and_acosh_for_large_inputs(run, function):
    close(run(slope(slope(function)), np.array([1e15, 3e38], f32)), [-1e-30, 0])


@pytest.mark.parametrize("mask", [-1e9, 1e9, np.finfo(f32).min])
def test_logsumexp_over_a_row_masked_with_a_large_number(run, mask):
    def rows(x):
        return x.logsumexp(1)

    x = np.array([[mask] * 4, [0, 1, 2, 3]], f32)
    weights = special.softmax(x.astype(f64), 1)
    close(run(slope(rows), x), weights)
    close(run(lambda x: ab.func.jvp(rows, (x,), (ab.ones_like(x),))[1], x), [1, 1])
    close(run(slope(lambda x: slope(rows)(x)[:, 0]), x), weights[:, :1] * (np.eye(4)[0] - weights))


@pytest.mark.parametrize("mask", [-1e9, np.finfo(f32).min])
def test_logcumsumexp_over_terms_masked_with_a_large_number(run, mask):
    def running(x):
        return x.logcumsumexp(0)

    x = np.array([mask] * 3 + [0], f32)
    close(run(slope(running), x), [1 + 1 / 2 + 1 / 3, 1 / 2 + 1 / 3, 1 / 3, 1])
    close(run(lambda x: ab.func.jvp(running, (x,), (ab.ones_like(x),))[1], x), np.ones(4))


@pytest.mark.parametrize("function", [ab.logaddexp, ab.logaddexp2])
def test_logaddexp_of_two_masked_terms(run, function):
    close(run(slope(lambda x: function(x[0], x[1])), np.full(2, -1e9, f32)), [0.5, 0.5])


@pytest.mark.parametrize(
    ("function", "power"),
    [
        (lambda x: 3 / x, -1),
        (ab.reciprocal, -1),
        (lambda x: x**-1, -1),
        (ab.rsqrt, -0.5),
        (lambda x: x**-1.25, -1.25),
    ],
)
def test_slope_out_of_range_times_a_gradient_that_brings_it_back(run, function, power):
    x = np.array([1e-28, 1e28], f32)
    close(run(slope(lambda x: function(x).log()), x), power / x.astype(f64))


def test_sgn_of_a_number_whose_modulus_overflows_or_is_subnormal(run):
    x = np.array([3e38 + 3e38j, 1e-44 + 1e-44j, 1 + 1j], c64)
    close(run(ab.sgn, x), [(1 + 1j) / math.sqrt(2)] * 3)


def test_complex_quotient_at_both_ends_of_the_range(run):
    close(run(lambda x: x / x, np.array([3e38 + 3e38j, 1e-44 + 1e-44j], c64)), [1, 1])


def test_slope_of_erfcx_far_to_the_right():
    x = np.array([40, 60, 1e4, 1e12])
    wanted = -(1 - 1.5 / x**2 + 3.75 / x**4 - 13.125 / x**6) / x**2 / math.sqrt(math.pi)
    close(slope(ab.special.erfcx)(ab.tensor(x)).numpy(), wanted, 1e-10)
