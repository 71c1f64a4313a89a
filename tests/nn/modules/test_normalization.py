import numpy as np
import pytest

import autobit
from autobit import nn


@pytest.mark.parametrize(
    ("settings", "names"),
    [({}, ["weight", "bias"]), ({"bias": False}, ["weight"]), ({"elementwise_affine": False}, [])],
)
def test_a_new_layer_only_standardizes(settings, names):
    layer = nn.LayerNorm([1, 2], eps=0, **settings)
    assert list(layer.state_dict()) == names
    assert layer(autobit.tensor([[3.0, 7.0]])).tolist() == [[-1, 1]]


def test_a_large_mean_does_not_cancel_the_variance():
    x = (1e4 + np.random.default_rng(0).normal(size=(50, 100))).astype("float32")
    exact = x.astype("float64")
    expected = (exact - exact.mean(1, keepdims=True)) / exact.std(1, keepdims=True)
    result = nn.functional.layer_norm(autobit.from_numpy(x), (100,))
    # The mean itself is rounded to float32, by up to half of the spacing at 1e4.
    np.testing.assert_allclose(result.numpy(), expected, atol=1e-3)


def test_equal_elements_standardize_to_exactly_zero():
    assert not nn.LayerNorm(77)(autobit.full((77,), 1000.1)).any()


def test_float16_is_normalized_in_float32():
    x = autobit.tensor([-6e4, 6e4], dtype=autobit.float16)
    result = nn.LayerNorm(2)(x)
    assert (result.dtype, result.tolist()) == (autobit.float16, [-1, 1])
