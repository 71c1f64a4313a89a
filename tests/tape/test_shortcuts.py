"""Repeated calls take shortcuts, which must change nothing that a user can see."""

import numpy as np
import pytest

import autobit
from autobit.tape import shortcuts
from autobit.tape.op_nodes import OpNode
from autobit.targets.numpy.plans import PLANS

F = autobit.nn.functional


@pytest.fixture(autouse=True)
def _impatient():
    with shortcuts.impatient():
        yield


def leaf(*values):
    return autobit.tensor(values, dtype=autobit.float64, requires_grad=True)


def gradient(function, x):
    return autobit.autograd.grad(function(x).sum(), x)[0].numpy()


def test_a_repeated_rule_is_not_run_again(monkeypatch):
    def function(x):
        return (x * x.sin()).tanh()

    gradient(function, leaf(1, 2))
    monkeypatch.setattr(OpNode, "_apply", None)
    x = np.array([0.3, 0.4])
    expected = (np.sin(x) + x * np.cos(x)) / np.cosh(x * np.sin(x)) ** 2
    np.testing.assert_allclose(gradient(function, leaf(*x)), expected, 1e-14)


def test_numbers_are_told_apart():
    for exponent in 2, 3, 2.0, 0, 1, True, 0.5:
        expected = exponent * 4.0 ** (exponent - 1)
        assert gradient(lambda x, n=exponent: x**n, leaf(4)) == pytest.approx(expected)
    for zero in 0.0, -0.0, 0.0:
        assert np.signbit(gradient(lambda x, n=zero: x * n, leaf(4))) == np.signbit(zero)


def test_parameters_are_told_apart():
    x = autobit.arange(9.0).view(3, 3).requires_grad_()
    for row in 0, 1, 2, 0:
        expected = np.eye(3)[row, :, None] * np.ones(3)
        np.testing.assert_array_equal(gradient(lambda x, n=row: x[n : n + 1], x), expected)
    for dim in 0, 1, 0:
        np.testing.assert_allclose(x.softmax(dim).sum(dim).detach(), 1, 1e-6)


def test_an_operand_given_twice_does_not_stand_for_two():
    x, y = leaf(1, 2), leaf(3, 5)
    np.testing.assert_array_equal(gradient(lambda x: x * x, x), [2, 4])
    for _ in range(2):
        assert [g.tolist() for g in autobit.autograd.grad((x * y).sum(), [x, y])] == [
            [3, 5],
            [1, 2],
        ]
    np.testing.assert_array_equal(gradient(lambda x: x * x, x), [2, 4])


def test_only_the_gradients_that_are_needed_are_made():
    x, y = leaf(1, 2), leaf(3, 5)
    for _ in range(2):
        assert autobit.autograd.grad((x * y).sum(), x)[0].tolist() == [3, 5]
        assert autobit.autograd.grad((x * y).sum(), y)[0].tolist() == [1, 2]


def test_a_gradient_that_is_a_view_of_the_seed_shares_its_version():
    x = leaf(1, 2, 3, 4)
    for _ in range(3):
        seed = autobit.ones(2, 2, dtype=autobit.float64)
        (grad,) = autobit.autograd.grad(x.view(2, 2), x, seed)
        seed.mul_(3)
        assert (grad.tolist(), grad._version) == ([3] * 4, seed._version)


def test_errors_are_still_raised():
    x, logits = leaf(1, 2), autobit.zeros(2, 3)
    for _ in range(3):
        x.exp().sum().backward()
        assert F.cross_entropy(logits, autobit.tensor([0, 2])).item() == pytest.approx(np.log(3))
    with pytest.raises(IndexError, match="out of bounds"):
        F.cross_entropy(logits, autobit.tensor([0, 3]))
    with pytest.raises(RuntimeError, match="inplace"):
        x.exp().add_(1).sum().backward()


def test_a_users_rule_runs_every_time():
    factors = iter([1, 2, 3])

    @autobit.library.register_op(backward=lambda grad: grad * next(factors))
    def counted_copy(x):
        return x.copy()

    assert [gradient(counted_copy, leaf(1)).item() for _ in range(3)] == [1, 2, 3]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x.item(),
        lambda x: x.add_(1) * 1,
        lambda x: x + autobit.rand(1),
        autobit.nonzero,
    ],
)
def test_what_depends_on_more_than_layouts_gets_none(function):
    x = autobit.ones(1)
    shortcuts.run_or_cut_short("test", function, [x], function, (x,))
    assert PLANS[function] is False


def test_numbers_that_keep_changing_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(shortcuts, "_patience", 8)
    for n in range(3 * shortcuts._MOST_SIGHTINGS):
        assert gradient(lambda x, n=n: x * n, leaf(1)) == n
    assert len(shortcuts._sightings) <= shortcuts._MOST_SIGHTINGS
