"""Activations far from the origin, where a mask puts them."""

import functools

import numpy as np
import pytest

import autobit as ab
import autobit.nn.functional as F

# Each with its slopes far to the left and far to the right.
SLOPES = {
    "gelu": (F.gelu, 0, 1),
    "gelu_tanh": (functools.partial(F.gelu, approximate="tanh"), 0, 1),
    "silu": (F.silu, 0, 1),
    "mish": (F.mish, 0, 1),
    "elu": (F.elu, 0, 1),
    "celu": (F.celu, 0, 1),
    "softplus": (F.softplus, 0, 1),
    "logsigmoid": (F.logsigmoid, 1, 0),
    "hardswish": (F.hardswish, 0, 1),
    "hardsigmoid": (F.hardsigmoid, 0, 0),
    "softsign": (F.softsign, 0, 0),
    "tanhshrink": (F.tanhshrink, 1, 1),
    "sigmoid": (F.sigmoid, 0, 0),
    "tanh": (F.tanh, 0, 0),
}


def derivatives(function, x):
    """The first two in reverse mode, and the second in forward mode too."""
    slope = ab.func.grad(lambda x: function(x).sum())
    curvature = ab.func.grad(lambda x: slope(x).sum())
    return slope(x), curvature(x), ab.func.jvp(slope, (x,), (ab.ones_like(x),))[1]


def far_values(dtype, copies=1):
    most = float(np.finfo(dtype).max)
    sizes = np.array([size for size in (1e4, 1e9, 1e10, 1e20, 1e200, most) if size <= most])
    return np.tile(np.concatenate([-sizes, sizes]), copies).astype(dtype)


def assert_straight(name, x, found):
    slope, *curvatures = found
    np.testing.assert_allclose(slope.numpy(), np.where(x < 0, *SLOPES[name][1:]), atol=1e-7)
    for curvature in curvatures:
        np.testing.assert_allclose(curvature.numpy(), 0, atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("name", SLOPES)
def test_activation_is_straight_at_a_masked_value(name, dtype):
    x = far_values(dtype)
    assert_straight(name, x, derivatives(SLOPES[name][0], ab.tensor(x)))


@pytest.mark.parametrize("name", ["gelu", "gelu_tanh", "silu", "mish"])
def test_gate_is_straight_in_loops_in_replays_and_under_vmap(name):
    x, find = far_values(np.float32, 500), functools.partial(derivatives, SLOPES[name][0])
    assert_straight(name, x, find(ab._neg_view(ab.tensor(-x))))
    assert_straight(name, x, ab.vmap(find)(ab.tensor(x)))
    compiled = ab.compile(find, fullgraph=True)
    compiled(ab.ones(len(x)))
    assert_straight(name, x, compiled(ab.tensor(x)))


def test_softsign_keeps_the_digits_of_a_small_slope():
    slope = derivatives(F.softsign, ab.tensor([1e4, -1e10]))[0]
    np.testing.assert_allclose(slope.numpy(), [(1 + 1e4) ** -2, 1e-20], rtol=1e-6)
