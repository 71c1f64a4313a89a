"""Generated reductions and running sums, against NumPy."""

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


@pytest.mark.parametrize("dtype", ["float32", "complex64", "int64"])
@pytest.mark.parametrize("shape", [(3, 1, 21), (37, 41, 43)])
def test_running_sums(replay, shape, dtype):
    x = np.random.default_rng(0).normal(0, 9, shape).astype(dtype)
    tensor, wide = twin(autobit.from_numpy(x), 3), np.promote_types(dtype, "int64")
    results = replay(lambda x: [x.cumsum(dim) for dim in range(3)], tensor, thread_count=2)
    for dim, result in enumerate(results):
        expected = x.cumsum(dim, wide).astype(dtype)
        np.testing.assert_array_equal(shown(result), expected, strict=True)


def test_the_gradient_of_a_running_sum_runs_backward(replay):
    def gradients(x, seed):
        return [autobit.autograd.grad(x.cumsum(dim), x, seed)[0] for dim in range(2)]

    seed = np.arange(5.0 * 19).reshape(5, 19)
    x = autobit.tensor(seed, requires_grad=True)
    for dim, grad in enumerate(replay(gradients, x, autobit.from_numpy(seed))):
        np.testing.assert_array_equal(shown(grad), np.flip(np.flip(seed, dim).cumsum(dim), dim))
