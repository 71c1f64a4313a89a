import itertools
import subprocess
import sys

import numpy as np
import pytest
import scipy.signal

from autobit.targets.numpy import convolution, pooling
from autobit.targets.numpy.sliding import Window, clamped_taps, tiled_runs


def random_windows(count):
    """Paths that start and end anywhere, also wholly in the padding."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        rank = rng.integers(1, 4)
        ranges = (1, 5), (1, 4), (1, 4), (0, 4), (1, 4), (1, 5)
        yield Window(*(tuple(rng.integers(*bounds, rank).tolist()) for bounds in ranges))


def indices_read(window):
    """(tap, position), with -1 for the padding."""
    table = np.full((window.taps, window.positions), -1)
    taps, places = (enumerate(np.ndindex(shape)) for shape in (window.kernel, window.output))
    for (row, tap), (column, place) in itertools.product(taps, places):
        at = np.multiply(place, window.stride) + np.multiply(tap, window.dilation) - window.padding
        if (at >= 0).all() and (at < window.input).all():
            table[row, column] = np.ravel_multi_index(tuple(at), window.input)
    return table


def test_tables_read_the_right_elements_and_stay_inside_the_plane():
    for window in random_windows(100):
        expected, size = indices_read(window), np.prod(window.input)
        for positions, runs, holes in tiled_runs(window, 7):
            read = np.full_like(expected[:, positions], -2)
            for tap, place, length, index in runs.tolist():
                read[tap, place : place + length] = index + window.stride[-1] * np.arange(length)
            assert read.max() < size
            read[tuple(holes.T)] = -1
            np.testing.assert_array_equal(read, expected[:, positions])

        taps, blind = clamped_taps(window, 0, window.positions)
        assert taps.max() < size
        for position, (got, wanted) in enumerate(zip(taps.T, expected.T)):
            assert (position in blind) == (wanted.max() < 0)
            assert position in blind or list(dict.fromkeys(got)) == list(wanted[wanted >= 0])


def test_a_convolution_that_keeps_the_width_has_one_run_for_each_tap():
    (tile,) = tiled_runs(Window((9, 9), (3, 3), (1, 1), (1, 1), (1, 1), (9, 9)), 100)
    assert len(tile.runs) == 9


@pytest.mark.parametrize(("batch", "side"), [(45, 10), (2, 70)], ids=["many blocks", "many tiles"])
def test_convolution_in_pieces(batch, side):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(batch, 4, side, side)), rng.normal(size=(3, 4, 3, 3))
    window = Window((side, side), (3, 3), (1, 1), (1, 1), (1, 1), (side, side))
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    expected = np.concatenate([scipy.signal.correlate(padded, w[None], "valid") for w in weight], 1)
    result = convolution.convolve(x, weight, window=window, groups=1)
    np.testing.assert_allclose(result, expected, atol=1e-12)

    y = rng.normal(size=expected.shape)
    for_input = convolution.transpose_for_input(y, weight, window=window, groups=1)
    for_weight = convolution.transpose_for_weight(y, x, window=window, groups=1)
    assert np.vdot(for_input, x) == pytest.approx(np.vdot(y, expected))
    assert np.vdot(for_weight, weight) == pytest.approx(np.vdot(y, expected))


def test_pooling_in_tiles():
    x = np.random.default_rng(0).normal(size=(1, 2, 200, 200))
    window = Window((200, 200), (2, 2), (2, 2), (0, 0), (1, 1), (100, 100))
    maxima = pooling.pick(x, pooling.locate_maxima(x, window=window), window=window, missing=0)
    np.testing.assert_array_equal(maxima, x.reshape(1, 2, 100, 2, 100, 2).max((3, 5)))


def test_indices_outside_the_plane_touch_no_memory():
    window = Window((3,), (1,), (1,), (0,), (1,), (3,))
    x, indices = np.array([[[1.0, 2.0, 3.0]]]), np.array([[[-1, 2, 3]]])
    assert pooling.pick(x, indices, window=window, missing=9).tolist() == [[[9, 3, 9]]]
    assert pooling.spread(x, indices, window=window).tolist() == [[[0, 0, 2]]]


def test_numba_is_loaded_only_on_first_need():
    script = "import sys, autobit; autobit.nn.Conv2d(1, 1, 1); assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
