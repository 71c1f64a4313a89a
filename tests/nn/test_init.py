import math

import numpy as np
import pytest
from scipy.stats import truncnorm

import autobit
from autobit import nn
from autobit.nn import init


@pytest.mark.parametrize(
    ("fill", "settings", "mean", "variance"),
    [
        (init.uniform_, {"a": 1, "b": 3}, 2, 1 / 3),
        (init.normal_, {"mean": 1, "std": 2}, 1, 4),
        (init.xavier_uniform_, {"gain": 2}, 0, 8 / 300),
        (init.xavier_normal_, {}, 0, 2 / 300),
        (init.kaiming_uniform_, {"a": 2}, 0, 0.4 / 100),
        (init.kaiming_normal_, {"mode": "fan_out", "nonlinearity": "tanh"}, 0, 25 / 9 / 200),
    ],
)
def test_moments(fill, settings, mean, variance):
    weight = nn.Parameter(autobit.empty(100, 50, 2))
    assert fill(weight, **settings, generator=autobit.Generator().manual_seed(0)) is weight
    assert weight.is_leaf
    values = weight.numpy(force=True)
    assert values.mean() == pytest.approx(mean, abs=0.05 * math.sqrt(variance))
    assert values.var() == pytest.approx(variance, rel=0.05)


def test_constants():
    weight = nn.Parameter(autobit.empty(2, 3, dtype=autobit.complex64))
    assert init.constant_(weight, 2j).tolist() == [[2j] * 3] * 2
    assert init.ones_(weight).tolist() == [[1] * 3] * 2
    assert init.eye_(weight).tolist() == np.eye(2, 3).tolist()
    assert not init.zeros_(weight).any()


@pytest.mark.parametrize(
    "call",
    [
        lambda: init.eye_(autobit.empty(2)),
        lambda: init.xavier_normal_(autobit.empty(2)),
        lambda: init.kaiming_normal_(autobit.empty(2, 2), mode="fan"),
        lambda: init.calculate_gain("swish"),
        lambda: init.calculate_gain("leaky_relu", True),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(ValueError, match="; pass"):
        call()


@pytest.mark.parametrize("shape", [(2, 2, 2), (4, 2)])
def test_orthogonal_is_unitary(shape):
    matrix = autobit.nn.init.orthogonal_(autobit.empty(shape, dtype=autobit.cdouble), 3).flatten(1)
    assert np.linalg.svd(matrix.numpy())[1] == pytest.approx([3, 3])


@pytest.mark.parametrize(("a", "b"), [(-1, 2), (9, 10)])
def test_trunc_normal(a, b):
    drawn = autobit.nn.init.trunc_normal_(autobit.empty(4000), a=a, b=b)
    assert a <= drawn.min() and drawn.max() <= b
    assert drawn.mean().item() == pytest.approx(truncnorm.mean(a, b), abs=0.05)


def test_dirac_and_sparse():
    weight = autobit.nn.init.dirac_(autobit.empty(4, 1, 3), groups=2)
    assert weight.nonzero().tolist() == [[0, 0, 1], [2, 0, 1]]
    assert (autobit.nn.init.sparse_(autobit.empty(5, 2), 0.5) == 0).sum(0).tolist() == [3, 3]
