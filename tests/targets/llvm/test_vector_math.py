"""The generated elementary functions, against higher precision and NumPy's special values."""

import functools
import math
import os
import subprocess
import sys

import numpy as np
import pytest

from autobit.core.layout import Layout
from autobit.core.quiet import quiet
from autobit.ir.scalar import special
from autobit.ir.scalar.tracing import load, trace
from autobit.targets.llvm import eager
from autobit.targets.llvm.processor import HOST
from autobit.targets.numpy.plans import large_from
from autobit.targets.numpy.pointwise import PointwisePlan

MOST_ULPS = 4
COUNT = int(os.environ.get("AUTOBIT_ULP_SAMPLES", 8000))  # of each kind; raise it for a deep check
WIDER = {
    np.float32: np.float64,
    np.float64: np.longdouble,
    np.complex64: np.complex128,
    np.complex128: np.clongdouble,
}
needs_long_double = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant < 63, reason="the reference needs an extended long double"
)
needs_c99 = pytest.mark.skipif(
    os.name == "nt", reason="NumPy's complex functions on Windows mistake infinities and overflow"
)
REALS = [np.float32, pytest.param(np.float64, marks=needs_long_double)]
COMPLEXES = [np.complex64, pytest.param(np.complex128, marks=needs_long_double)]


@pytest.fixture(autouse=True)
def without_numpy_warnings():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(params=[True, False], ids=["fma", "no fma"])
def with_and_without_fma(request, monkeypatch):
    processor = HOST._replace(has_fma=request.param and HOST.has_fma)
    monkeypatch.setattr(eager, "current_processor", lambda: processor)


def generated(formula, *arrays):
    """The formula through generated code. Tracing raises if NumPy would have to stand in."""
    dtypes = [x.dtype for x in arrays]
    result = trace(formula, [load(n, dtype) for n, dtype in enumerate(dtypes)], dtypes)
    out = np.empty(arrays[0].shape, result.dtype)
    with large_from(1):
        plan = PointwisePlan(formula, [Layout.of(x) for x in arrays], dtypes, Layout.of(out), None)
    quiet().run(plan.into, *arrays, out)
    return out


def erf_and_erfc(x):
    """By the Taylor series near 0, and by Laplace's continued fraction beyond."""
    size = np.minimum(abs(x), 40)
    series, fraction = np.ones_like(size), size
    for n in range(40, 0, -1):
        series = 1 + series * 2 * size**2 / (2 * n + 1)
    for n in range(160, 0, -1):
        fraction = size + n / 2 / fraction
    head = size.astype(np.float32).astype(size.dtype)
    bell = np.exp(-(head**2)) * np.exp((head - size) * (head + size))
    bell /= np.sqrt(4 * np.arctan(x.dtype.type(1)))
    near = size < 1.5
    erf = np.where(near, 2 * size * bell * series, 1 - bell / fraction)
    erfc = np.where(near, 1 - erf, bell / fraction)
    return np.copysign(erf, x), np.where(x < 0, 2 - erfc, erfc)


REFERENCES = {
    special.erf: lambda x: erf_and_erfc(x)[0],
    special.erfc: lambda x: erf_and_erfc(x)[1],
}


def edges(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.5, 1, 2, 3, limits.max, np.inf]
    return np.array([*sizes, *(-np.array(sizes, dtype)), np.nan], dtype)


@functools.cache
def whole_range(dtype, seed=0):
    """Every exponent, each scale on which a function varies, and the points where it is touchy."""
    rng, limits = np.random.default_rng(seed), np.finfo(dtype)
    patterns = np.frombuffer(rng.bytes(COUNT * limits.bits // 8), dtype)
    reaches = [0.1, 1, 2, 6, 30, 1.2 * limits.maxexp, 1e5, 1e9]
    spread = [rng.uniform(-reach, reach, COUNT) for reach in reaches]
    ends = np.array([limits.max, limits.tiny, limits.smallest_subnormal], np.float64)
    turns = np.concatenate([np.arange(200), rng.integers(0, 10 ** rng.integers(3, 10, 500))])
    touchy = np.concatenate([[1], ends, np.log(ends), np.log2(ends), turns * (math.pi / 2)])
    steps = np.arange(-3, 4, dtype=f"i{limits.bits // 8}")
    around = (touchy.astype(dtype).view(steps.dtype)[:, None] + steps).view(dtype).ravel()
    small = np.exp2(rng.uniform(-limits.nmant - 2, 0, COUNT)) * rng.choice([-1, 1], COUNT)
    parts = [patterns, *spread, around, -around, small, 1 + small, small - 1, edges(dtype)]
    values = np.concatenate(parts, dtype=dtype)
    return np.where(np.isnan(values), np.nan, values)  # no signalling NaNs


def pairs(dtype):
    grid = np.meshgrid(edges(dtype), edges(dtype))
    x, y = whole_range(dtype), whole_range(dtype, seed=1)
    return (
        np.concatenate([x, x, x, grid[0].ravel()]),
        np.concatenate([y, np.random.default_rng(2).permutation(y), np.rint(y), grid[1].ravel()]),
    )


def as_complex(real, imag):
    return np.stack([real, imag], -1).view(np.result_type(real, np.complex64))[..., 0]


def ulps(got, exact, size=None):
    """The error in units of the last place of `size`, by default of the exact value."""
    limits = np.finfo(got.dtype)
    size = np.clip(abs(exact) if size is None else size, limits.tiny, limits.max)
    unit = np.ldexp(exact.dtype.type(limits.eps), np.frexp(size)[1] - 1)
    # Infinity counts as the float after the largest.
    beyond = np.ldexp(exact.dtype.type(1), limits.maxexp)
    error = abs(np.clip(got.astype(exact.dtype), -beyond, beyond) - np.clip(exact, -beyond, beyond))
    return np.where(np.isnan(got) != np.isnan(exact), np.inf, np.nan_to_num(error / unit))


def assert_small(errors, *arguments):
    worst = errors.argmax()
    assert errors[worst] <= MOST_ULPS, [x[worst] for x in arguments]


def check_real(formula, *arguments):
    got = generated(formula, *arguments)
    wider = WIDER[got.dtype.type]
    exact = REFERENCES.get(formula, formula)(*(x.astype(wider) for x in arguments))
    assert_small(ulps(got, exact), *arguments)
    numbers = ~np.isnan(exact)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(exact[numbers]))
    singular = (exact == 0) | np.isinf(exact)
    np.testing.assert_array_equal(got[singular], exact[singular])


def name_of(formula):
    return getattr(formula, "__name__", None)


UNARY = [
    *(np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, special.erf, special.erfc),
    *(np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan),
    *(np.sinh, np.cosh, np.tanh, np.arcsinh, np.arccosh, np.arctanh),
]


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("formula", UNARY, ids=name_of)
@pytest.mark.usefixtures("with_and_without_fma")
def test_unary_error_bound(formula, dtype):
    check_real(formula, whole_range(dtype))


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("formula", [np.arctan2, np.hypot, np.power], ids=name_of)
@pytest.mark.usefixtures("with_and_without_fma")
def test_binary_error_bound(formula, dtype):
    check_real(formula, *pairs(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fmod_is_exact(dtype):
    x, y = (values[::50].copy() for values in pairs(dtype))
    np.testing.assert_array_equal(generated(np.fmod, x, y), np.fmod(x, y))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.usefixtures("with_and_without_fma")
def test_whole_results_are_exact(dtype):
    limits = np.finfo(dtype)
    exponents = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    powers = np.ldexp(dtype(1), exponents)
    np.testing.assert_array_equal(generated(np.exp2, exponents.astype(dtype)), powers)
    np.testing.assert_array_equal(generated(np.log2, powers), exponents)
    tens = np.array([f"1e{n}" for n in range(-30, 31)], dtype)
    np.testing.assert_array_equal(generated(np.log10, tens), np.arange(-30, 31))
    for formula in (np.exp, np.cos, np.cosh, special.erfc):
        assert generated(formula, np.zeros(3, dtype)).tolist() == [1, 1, 1]
    for formula in (np.tanh, special.erf):
        assert generated(formula, np.array([30, np.inf, -30], dtype)).tolist() == [1, 1, -1]
    bases, small = (x.ravel() for x in np.meshgrid(np.arange(-9, 10), np.arange(7)))
    got = generated(np.power, bases.astype(dtype), small.astype(dtype))
    np.testing.assert_array_equal(got, bases**small)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.usefixtures("with_and_without_fma")
def test_bounded_functions_stay_in_bounds(dtype):
    for formula in (np.sin, np.cos, np.tanh, special.erf):
        assert np.nanmax(abs(generated(formula, whole_range(dtype)))) <= 1


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_modulus_neither_overflows_nor_underflows(dtype):
    z = as_complex(*pairs(np.finfo(dtype).dtype.type))
    wide = z.astype(WIDER[dtype])
    assert_small(ulps(generated(np.absolute, z), np.hypot(wide.real, wide.imag)), z)


COMPLEX_UNARY = [
    pytest.param(np.exp, marks=needs_c99),
    np.log,
    np.sqrt,
    np.sin,
    np.cos,
    np.tan,
    np.sinh,
    np.cosh,
    np.tanh,
]


@pytest.mark.parametrize("dtype", COMPLEXES)
@pytest.mark.parametrize("formula", COMPLEX_UNARY, ids=name_of)
@pytest.mark.usefixtures("with_and_without_fma")
def test_complex_error_bound(formula, dtype):
    """Each part is within twice the real bound, measured against the larger part."""
    z = as_complex(*pairs(np.finfo(dtype).dtype.type))
    z = z[np.isfinite(z)][::7].copy()
    got, exact = generated(formula, z), formula(z.astype(WIDER[dtype]))
    size = np.maximum(abs(exact.real), abs(exact.imag))
    for part in (np.real, np.imag):
        own_size = np.where(size > np.finfo(dtype).max, abs(part(exact)), size)
        assert_small(ulps(part(got), part(exact), own_size) / 2, z)


def special_grid(dtype):
    parts = np.array([0, -0.0, 0.5, -0.5, 2, -2, np.inf, -np.inf, np.nan], np.finfo(dtype).dtype)
    return as_complex(*np.meshgrid(parts, parts)).ravel()


def assert_same_special_values(got, expected, sign_is_free):
    for part in (np.real, np.imag):
        mine, theirs = (np.where(sign_is_free, abs(part(z)), part(z)) for z in (got, expected))
        np.testing.assert_allclose(mine, theirs, rtol=8 * np.finfo(got.dtype).eps)
        numbers = ~np.isnan(theirs)
        np.testing.assert_array_equal(np.signbit(mine[numbers]), np.signbit(theirs[numbers]))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("formula", [*COMPLEX_UNARY, np.reciprocal], ids=name_of)
@needs_c99
def test_complex_special_values(formula, dtype):
    z = special_grid(dtype)
    expected = formula(z)
    # C leaves the signs open where the phase of the result is unknown.
    unknown = np.isnan(z) | np.isnan(expected) | (np.isinf(z.real) & np.isinf(z.imag))
    assert_same_special_values(generated(formula, z), expected, unknown)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_division(dtype):
    z, w = (x.ravel() for x in np.meshgrid(special_grid(dtype), special_grid(dtype)))
    assert_same_special_values(generated(np.divide, z, w), z / w, False)
    limits = np.finfo(dtype)
    for scale in (1, limits.max / 16, limits.tiny * 16):
        z, w = np.array([[1 + 2j, 1 + 2j], [3 + 4j, 4 - 3j]], dtype) * scale
        quotients = generated(np.divide, z, w)
        np.testing.assert_allclose(quotients, [0.44 + 0.08j, -0.08 + 0.44j], rtol=4 * limits.eps)


@pytest.mark.parametrize("vector_bytes", ["16", "64"])
@pytest.mark.parametrize("formula", [np.exp, np.log, np.sin, np.tanh, special.erfc], ids=name_of)
def test_other_vector_widths(formula, vector_bytes, monkeypatch):
    monkeypatch.setenv("AUTOBIT_VECTOR_BYTES", vector_bytes)
    check_real(formula, whole_range(np.float32))


def test_generated_erf_does_not_load_scipy():
    script = (
        "import sys, autobit; autobit.erf(autobit.ones(5000)); "
        "assert 'scipy.special' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
