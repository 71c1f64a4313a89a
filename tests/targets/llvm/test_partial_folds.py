"""A large fold in parts, which threads share."""

import numpy as np
import pytest

import autobit as torch

pytestmark = pytest.mark.slow

CASES = [
    ((65536,), None),
    ((3 * 11 * 1009,), None),
    ((65537,), None),
    ((250, 301), None),
    ((1024, 37), (0,)),
    ((16, 5, 23, 23), (0, 2, 3)),
    ((10, 7, 900), (0, 2)),
    ((64, 33, 3, 20), (0, 1)),
]


def replayed(function, x, threads):
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(threads)
        compiled = torch.compile(function, fullgraph=True)
        compiled(x.flip(0).contiguous().conj())
        results = [y.numpy(force=True) for y in compiled(x.conj())]
    finally:
        torch.set_num_threads(before)
    assert compiled.explain().replays == 1
    return results, compiled._latest.program.compiled.steps


@pytest.mark.parametrize("dtype", ["float32", "complex64", "int32"])
@pytest.mark.parametrize(("shape", "dims"), CASES)
def test_parts_give_the_whole_on_any_number_of_threads(shape, dims, dtype):
    def folds(x):
        y = 2 * x + 1
        return y, y.sum(dims), y.abs().amax(dims or ()), (y != 1).all(dims)

    real, imag = np.random.default_rng(0).integers(-500, 500, (2, *shape))
    x = (real + 1j * imag if dtype == "complex64" else real).astype(dtype)
    y = 2 * x.conj() + 1
    total = y.sum(dims, np.result_type(dtype, np.float64))
    alone, _ = replayed(folds, torch.tensor(x), 1)
    shared, _ = replayed(folds, torch.tensor(x), 3)
    for one, several, wanted in zip(
        alone, shared, (y, total, abs(y).max(dims), (y != 1).all(dims))
    ):
        np.testing.assert_array_equal(one, several)
        np.testing.assert_allclose(one, wanted, rtol=1e-6)


def test_threads_share_a_sum_of_all_elements():
    (total,), steps = replayed(lambda x: [x.square().sum()], torch.full((512, 256), 0.5), 2)
    assert total == 512 * 256 / 4
    assert any(step.is_shared for step in steps)


@pytest.mark.parametrize("place", [0, 40_000, 65_535])
def test_a_nan_in_any_part_is_the_maximum(place):
    x = torch.ones(65_536)
    x[place] = np.nan
    assert np.isnan(replayed(lambda x: [x.amax(), x.amin()], x, 2)[0]).all()
