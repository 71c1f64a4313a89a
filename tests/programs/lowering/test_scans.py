"""Generated running sums, products and extremes, against NumPy."""

import numpy as np
import pytest

import autobit
from autobit.testing.checks.disguises import twin
from autobit.testing.samples import shown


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


@pytest.mark.parametrize("dim", [0, 1])
def test_other_scans(replay, dim):
    values, odds = [-np.inf, -2, 0.5, 1, 3, np.nan], [0.1, 0.22, 0.22, 0.22, 0.22, 0.02]
    x = np.random.default_rng(0).choice(values, (7, 19), p=odds)
    product, log_total, (peak, where) = replay(
        lambda x: (x.cumprod(dim), x.logcumsumexp(dim), x.cummax(dim)),
        twin(autobit.from_numpy(x), 1),
    )
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(shown(product), x.cumprod(dim))
        np.testing.assert_allclose(shown(log_total), np.logaddexp.accumulate(x, dim), 1e-14)
    np.testing.assert_array_equal(shown(peak), np.maximum.accumulate(x, dim))
    is_record = (x == shown(peak)) | np.isnan(x)
    latest = np.maximum.accumulate(is_record * np.indices(x.shape)[dim], dim)
    np.testing.assert_array_equal(shown(where), latest)


def test_the_gradient_of_a_product_is_right_at_a_zero(replay):
    x = autobit.tensor([[2.0, 0, 3, 5], [1, 2, 3, 4]], requires_grad=True)
    grad = replay(lambda x: autobit.autograd.grad(x.prod(1).sum(), x)[0], x)
    assert grad.tolist() == [[0, 30, 0, 0], [24, 12, 8, 6]]


@pytest.mark.parametrize(
    ("shape", "dim"), [((37, 61), 1), ((37, 61), 0), ((5, 7, 90), 2), ((700, 3), 1), ((3, 700), 1)]
)
def test_large_logarithmic_scans_and_their_gradients(replay, shape, dim):
    def with_gradient(x):
        total = x.logcumsumexp(dim)
        return total.detach(), autobit.autograd.grad(total.sum(), x)[0]

    x = np.random.default_rng(0).normal(0, 2, shape)
    given = twin(autobit.from_numpy(x), 1).requires_grad_()
    total, grad = replay(with_gradient, given, lowered=shape != (3, 700))
    sums = np.exp(x).cumsum(dim)
    np.testing.assert_allclose(shown(total), np.log(sums), 1e-12, 1e-13)
    later = np.flip(np.flip(1 / sums, dim).cumsum(dim), dim)
    np.testing.assert_allclose(shown(grad), np.exp(x) * later, 1e-11)
