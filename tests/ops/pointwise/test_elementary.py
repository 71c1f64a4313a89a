"""Kinks, poles and extreme arguments of elementary functions and activations."""

import math

import numpy as np
import pytest

import autobit
from autobit import inf, nan
from autobit.nn import functional as F
from autobit.targets.numpy.plans import large_from


@pytest.fixture(autouse=True, params=[4096, 1], ids=["numpy", "generated"])
def both_paths(request):
    with large_from(request.param):
        yield


def leaf(values):
    return autobit.tensor(np.array(values) * 1.0, requires_grad=True)


def check(tensor, expected, rtol=1e-12):
    np.testing.assert_allclose(tensor.tolist(), expected, rtol=rtol)


@pytest.mark.parametrize(
    ("function", "arguments", "slopes"),
    [
        (autobit.relu, [[0, -0.0, -1, nan]], [[0, 0, 0, 1]]),
        (F.leaky_relu, [[0]], [[0.01]]),
        (lambda x: F.elu(x, alpha=2), [[0, 1000]], [[2, 1]]),
        (F.hardtanh, [[-1, 0, 1]], [[0, 1, 0]]),
        (F.relu6, [[0, 3, 6]], [[0, 1, 0]]),
        (F.softplus, [[-1000, 0, 1000]], [[0, 0.5, 1]]),
        (F.logsigmoid, [[-1000, 0, 1000]], [[1, 0.5, 0]]),
        (F.silu, [[-1000, 1000]], [[0, 1]]),
        (F.gelu, [[-1000, 1000]], [[0, 1]]),
        (lambda x: F.gelu(x, approximate="tanh"), [[-1000, 1000]], [[0, 1]]),
        (autobit.expm1, [[-50]], [[math.exp(-50)]]),
        (lambda x: x**0, [[0, nan]], [[0, 0]]),
        (lambda x: x**1, [[0]], [[1]]),
        (lambda x: x**0.5, [[0]], [[inf]]),
        (lambda x: x**1.5, [[0]], [[0]]),
        (lambda y: 0**y, [[0, 1, -1]], [[0, 0, -inf]]),
        (
            autobit.pow,
            [[0, 0, 0, 0, -1], [0, 1, -1, 0.5, 2]],
            [[0, 1, -inf, inf, -2], [0, 0, -inf, 0, nan]],
        ),
        (autobit.xlogy, [[0, 0], [-1, math.e]], [[0, 1], [0, 0]]),
        (autobit.atan2, [[0, 1e200], [0, 1e200]], [[0, 5e-201], [0, -5e-201]]),
        (autobit.logaddexp, [[-inf, -inf, inf], [-inf, 0, 0]], [[0.5, 0, 1], [0.5, 1, 0]]),
        (autobit.angle, [[0j, 1e-200]], [[0, 1e200j]]),
        (lambda r, t: autobit.polar(r, t).real, [[0, -2], [0, 0]], [[1, 1], [0, 0]]),
    ],
)
def test_gradient_at_singular_points(function, arguments, slopes):
    leaves = [leaf(values) for values in arguments]
    function(*leaves).sum().backward()
    for x, expected in zip(leaves, slopes):
        check(x.grad, expected)


def test_relu_blocks_an_infinite_gradient():
    x = leaf([-1, 0])
    x.relu().sqrt().sum().backward()
    check(x.grad, [0, 0])


def test_second_derivative_of_relu_is_zero_and_not_missing():
    x = leaf([-1, 2])
    (slope,) = autobit.autograd.grad(x.relu().sum(), x, create_graph=True)
    check(autobit.autograd.grad(slope.sum(), x)[0], [0, 0])


def test_mixed_derivative_of_pow_at_exponent_zero():
    x, y = leaf([4]), leaf([0])
    (slope,) = autobit.autograd.grad((x**y).sum(), x, create_graph=True)
    check(autobit.autograd.grad(slope.sum(), y)[0], [0.25])


@pytest.mark.parametrize(
    ("function", "fourth_derivative"),
    [
        (autobit.sin, math.sin),
        (autobit.erf, lambda x: (24 * x - 16 * x**3) * math.exp(-x * x) / math.sqrt(math.pi)),
        (
            autobit.tanh,
            lambda x: 8 * math.tanh(x) * (2 - 3 * math.tanh(x) ** 2) / math.cosh(x) ** 2,
        ),
        (lambda x: x**5, lambda x: 120 * x),
    ],
)
def test_fused_backward_differentiates_again(function, fourth_derivative):
    x = leaf([0.7])
    y = function(x)
    for _ in range(4):
        (y,) = autobit.autograd.grad(y.sum(), x, create_graph=True)
    check(y, [fourth_derivative(0.7)])


@pytest.mark.parametrize("function", [F.leaky_relu, F.elu, F.hardtanh, F.relu6, F.silu])
def test_inplace_flag(function):
    x, twin = leaf([-2, -0.5, 0.5, 7]), leaf([-2, -0.5, 0.5, 7])
    target, expected = x * 1, function(twin)
    assert function(target, inplace=True) is target
    check(target, expected.tolist())
    (target.sum() + expected.sum()).backward()
    check(x.grad, twin.grad.tolist())


def test_complex_extremes():
    check(leaf([1e-20 + 1e-20j]).log1p().real, [1e-20])
    check(leaf([-1000 + 1j, 1000 + 1j]).sigmoid(), [0, 1])
    check(leaf([-2 + 0j]).conj().log1p().imag, [-math.pi])


def test_dtypes_of_powers():
    mask, whole = autobit.tensor([True, False]), autobit.tensor([2, 3], dtype=autobit.int8)
    assert [(mask**y).dtype for y in (True, 2, 2.0)] == [autobit.bool, autobit.int64, autobit.float]
    assert [(whole**y).dtype for y in (1, 1.0, 2j)] == [autobit.int8, autobit.float, autobit.cfloat]
    assert (whole**7).tolist() == [-128, -117]
    with pytest.raises(RuntimeError, match="can't be cast"):
        whole.pow_(2.0)
    assert whole.tolist() == [2, 3]


def test_first_power_is_a_copy():
    x = autobit.ones(2)
    (x**1).zero_()
    check(x, [1, 1])
