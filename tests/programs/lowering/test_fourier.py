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


@pytest.mark.parametrize("shape", [(9, 34), (2, 16), (1, 131)])
def test_a_large_prime_or_few_signals(replay, shape):
    check(replay, "fftn", shape, "complex128", (1,))


@pytest.mark.parametrize("shape", [(9, 257), (2, 512)])
def test_long_ones_of_those_keep_the_eager_kernel(replay, shape):
    check(replay, "fftn", shape, "complex128", (1,), lowered=False)


@pytest.mark.parametrize("length", [1, 2, 15, 90, 135, 160, 131])
@pytest.mark.parametrize(("dims", "bits"), [((2,), 0), ((0, 2), 3), ((2,), 2), ((2,), 1)])
@pytest.mark.slow
def test_real_signals(replay, length, dims, bits):
    rng, norm = np.random.default_rng(0), ["backward", "ortho", "forward"][length % 3]
    real = np.dtype("float32" if length % 2 else "float64")
    x = rng.standard_normal((3, 4, length)).astype(real)
    # No real signal has this spectrum: the imaginary parts that should be zero are ignored.
    half = (
        rng.standard_normal((3, 4, length // 2 * 2 + 2)).astype(real).view(f"c{2 * real.itemsize}")
    )
    sizes = [x.shape[dim] for dim in dims]

    def both(fft, x, half):
        return fft.rfftn(x, sizes, dims, norm), fft.irfftn(half, sizes, dims, norm)

    layout = column_major if bits == 1 else twin
    tensors = (twin(layout(autobit.from_numpy(array)), bits) for array in (x, half))
    actual = replay(lambda x, half: both(autobit.fft, x, half), *tensors)
    for got, wanted in zip(actual, both(np.fft, x.astype(float), half.astype(complex))):
        atol = 8 * np.finfo(real).eps * abs(wanted).max()
        np.testing.assert_allclose(shown(got), wanted, rtol=0, atol=atol)


@pytest.mark.parametrize(
    ("shape", "dtype", "dims", "disguise"),
    [
        ((135, 250), "complex64", (0, 1), twin),
        ((256, 144), "complex64", (0,), lambda x: twin(x, 3)),
        ((35, 1000), "complex128", (1,), with_gaps),
        ((7, 53, 12, 1, 9), "complex64", (2, 4), column_major),
    ],
)
@pytest.mark.parametrize("thread_count", [1, 2])
@pytest.mark.slow
def test_many_signals_by_slabs(replay, shape, dtype, dims, disguise, thread_count):
    name = "fftn" if thread_count == 1 else "ifftn"
    check(replay, name, shape, dtype, dims, disguise=disguise, thread_count=thread_count)


@pytest.mark.slow
def test_slabs_in_the_bodies_of_two_loops(replay):
    def propagate(field, screens):
        def through(field, screen):
            return autobit.fft.fft(field * screen, norm="ortho"), ()

        def back(field, screen):
            return autobit.fft.fft(field + screen, norm="ortho"), ()

        return autobit.func.scan(back, autobit.func.scan(through, field, screens)[0], screens)[0]

    rng = np.random.default_rng(0)
    expected, screens = (rng.standard_normal(shape) + 0j for shape in ((520, 64), (5, 64)))
    found = shown(replay(propagate, *map(autobit.from_numpy, (expected, screens)), fenced=False))
    for combine in np.multiply, np.add:
        for screen in screens:
            expected = np.fft.fft(combine(expected, screen), norm="ortho")
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)
