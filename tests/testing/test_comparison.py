import math

import numpy as np
import pytest

import autobit
from autobit import tensor
from autobit.testing import assert_close


def test_compares_shown_values():
    z = tensor([1 + 2j, -3j], requires_grad=True)
    assert_close(z.conj().neg_view(), tensor([-1 + 2j, -3j]))
    with pytest.raises(AssertionError):
        assert_close(z.conj(), z)


@pytest.mark.parametrize(
    ("dtype", "near", "far"),
    [(autobit.float16, 1e-3, 4e-3), (autobit.float32, 1e-5, 2e-5), (autobit.float64, 1e-7, 3e-7)],
)
def test_default_tolerance_follows_the_dtype(dtype, near, far):
    assert_close(tensor(1 + near, dtype=dtype), tensor(1, dtype=dtype))
    with pytest.raises(AssertionError):
        assert_close(tensor(1 + far, dtype=dtype), tensor(1, dtype=dtype))


def test_rtol_scales_with_expected():
    assert_close(1.0, 2.0, rtol=0.5, atol=0)
    with pytest.raises(AssertionError):
        assert_close(2.0, 1.0, rtol=0.5, atol=0)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (2**62, 2**62 + 1),
        (1.0, math.inf),
        (math.inf, -math.inf),
        (math.nan, math.nan),
        (True, False),
    ],
)
def test_values_that_are_not_close(actual, expected):
    with pytest.raises(AssertionError):
        assert_close(tensor(actual), tensor(expected))


def test_infinities_and_nan():
    assert_close(tensor([math.inf, math.nan]), tensor([math.inf, math.nan]), equal_nan=True)


def test_attributes():
    x = autobit.ones(2, 2)
    with pytest.raises(AssertionError, match="shape"):
        assert_close(x, x[0])
    with pytest.raises(AssertionError, match="dtype"):
        assert_close(x, x.double())
    with pytest.raises(AssertionError, match="strides"):
        assert_close(x, x.t(), check_stride=True)
    assert_close(x.t(), x.long(), check_dtype=False)


def test_containers():
    assert_close({"a": [np.ones(2), 1.0, None]}, {"a": (np.ones(2), 1.0 + 1e-9, None)})
    with pytest.raises(AssertionError, match=r"item \['a'\]\[1\].*at \(1,\), is 2 and should be 5"):
        assert_close({"a": [0, tensor([1, 2])]}, {"a": [0, tensor([0, 5])]})
    with pytest.raises(AssertionError, match="length"):
        assert_close([1], [1, 2])
    with pytest.raises(AssertionError, match="keys"):
        assert_close({"a": 1}, {"b": 1})


def test_msg():
    with pytest.raises(AssertionError, match=r"^mine$"):
        assert_close(1, 2, msg="mine")
    with pytest.raises(AssertionError, match=r"^mine: not close"):
        assert_close(1, 2, msg=lambda default: f"mine: {default}")


def test_bad_arguments():
    x = autobit.ones(2)
    with pytest.raises(ValueError, match="both or neither"):
        assert_close(x, x, rtol=0.1)
    with pytest.raises(TypeError, match="Tensor with ndarray"):
        assert_close(x, x.numpy())
    assert_close(autobit.nn.Parameter(x), x)
    with pytest.raises(TypeError, match="Parameter with Tensor"):
        assert_close(autobit.nn.Parameter(x), x, allow_subclasses=False)
