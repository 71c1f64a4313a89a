"""Generated reductions, against NumPy."""

import numpy as np
import pytest

import autobit
from autobit.testing.checks.disguises import twin
from autobit.testing.samples import shown


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("sum", "complex64"), ("amax", "float32"), ("amin", "int8"), ("any", "bool")],
)
def test_reductions_along_any_dimensions(replay, vector_bytes, name, dtype):
    choices, rng = [(0,), (1,), (2,), (0, 2), (0, 1, 2)], np.random.default_rng(0)
    x = (rng.integers(-9, 9, (3, 5, 67)) * (rng.random((3, 5, 67)) < 0.1)).astype(dtype)
    if dtype == "float32":
        x[1, 2, 66] = x[2, 0, 0] = np.nan
    tensor = twin(autobit.from_numpy(x), 3)
    results = replay(lambda x: [getattr(autobit, name)(x, dims) for dims in choices], tensor)
    for result, dims in zip(results, choices):
        np.testing.assert_array_equal(shown(result), getattr(np, name)(x, dims), strict=True)


def test_a_long_float32_sum_keeps_growing(replay):
    count = 2**24 + 2**10
    ones = replay(lambda x: (x.expand(count, 2).sum(0), x.expand(2, count).sum(1)), autobit.ones(1))
    assert [x.tolist() for x in ones] == [[count] * 2] * 2


@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_extreme_wins_and_nan_beats_all(replay, name):
    values, odds = [-np.inf, -0.0, 0.0, np.inf, np.nan], [0.3, 0.3, 0.3, 0.08, 0.02]
    x, dims = np.random.default_rng(0).choice(values, (3, 4, 21), p=odds), [None, 0, 1, 2]
    tensor = twin(autobit.from_numpy(x), 1)
    results = replay(lambda x: [getattr(x, name)(dim, dim == 1) for dim in dims], tensor)
    for result, dim in zip(results, dims):
        expected = getattr(np, name)(x, dim, keepdims=dim == 1)
        np.testing.assert_array_equal(shown(result), expected, strict=True)
