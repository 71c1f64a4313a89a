"""Generated Fourier transforms, against NumPy's."""

import numpy as np
import pytest

import autobit
from autobit.testing.checks.disguises import column_major, twin, with_gaps
from autobit.testing.samples import shown


def check(replay, name, shape, dtype, dims, norm=None, disguise=twin, **options):
    real, imag = np.random.default_rng(0).standard_normal((2, *shape))
    x, transform = (real + 1j * imag).astype(dtype), getattr(autobit.fft, name)
    tensor = disguise(autobit.from_numpy(x))
    actual = shown(replay(lambda x: transform(x, dim=dims, norm=norm), tensor, **options))
    expected = getattr(np.fft, name)(x.astype(complex), axes=dims, norm=norm)
    assert actual.dtype == dtype
    atol = 8 * np.finfo(dtype).eps * abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=atol)


@pytest.mark.parametrize("length", [*range(1, 17), 18, 35, 60, 64, 143, 512])
def test_lengths(replay, length):
    dtype = "complex64" if length % 3 else "complex128"
    check(replay, "fftn" if length % 2 else "ifftn", (9, length), dtype, (1,))


@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
@pytest.mark.parametrize("name", ["fftn", "ifftn"])
def test_norms(replay, name, norm):
    check(replay, name, (3, 4, 1, 4), "complex64", (1, 2, 3), norm)


@pytest.mark.parametrize(
    ("dims", "disguise"),
    [((0,), with_gaps), ((2, 0), column_major), ((1, 2), lambda x: twin(x, 3))],
)
def test_dimensions_strides_and_bits(replay, vector_bytes, dims, disguise):
    check(replay, "fftn", (4, 18, 3), "complex64", dims, disguise=disguise)


def test_two_threads(replay):
    check(replay, "fftn", (96, 100), "complex64", (0, 1), thread_count=2)


@pytest.mark.parametrize("shape", [(9, 34), (2, 16)])
def test_a_large_prime_or_few_signals_keep_the_eager_kernel(replay, shape):
    check(replay, "fftn", shape, "complex128", (1,), lowered=False)
