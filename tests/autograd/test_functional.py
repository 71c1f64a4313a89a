import pytest

import autobit as ab
from autobit.autograd.functional import hessian, hvp, jacobian, jvp, vhp, vjp


def products(x, y):
    return x * y.sum(), x[0] ** 2


def cubic(x):
    return x[0] ** 2 * x[1]


def listed(value):
    return [listed(x) for x in value] if isinstance(value, tuple) else value.tolist()


X, Y = ab.tensor([2.0, 3.0]), ab.tensor([5.0])


def test_first_derivatives():
    with ab.no_grad():
        blocks = jacobian(products, (X, Y))
    assert listed(blocks) == [[[[5, 0], [0, 5]], [[2], [3]]], [[4, 0], [0]]]
    assert listed(jvp(products, (X, Y), (X, Y))) == [[[10, 15], 4], [[20, 30], 8]]
    assert listed(vjp(products, (X, Y), (X, Y[0]))[1]) == [[30, 15], [13]]
    z = ab.tensor(1 + 2j)
    assert jvp(ab.square, z, ab.tensor(1j))[1].item() == 2j * (1 + 2j)
    assert jacobian(lambda x: x[:0], X).shape == (0, 2)


def test_second_derivatives():
    assert hessian(cubic, X).tolist() == [[6, 4], [4, 0]]
    assert listed(hvp(cubic, X, X)) == listed(vhp(cubic, X, X)) == [12, [24, 8]]
    assert hessian(ab.sum, X).tolist() == [[0, 0], [0, 0]]


def test_only_create_graph_gives_a_history():
    x = X.clone().requires_grad_()
    assert not jacobian(cubic, x).requires_grad
    jacobian(cubic, x, create_graph=True).sum().backward()
    assert x.grad.tolist() == [10, 4]


def test_refusals():
    assert jvp(lambda x: Y, X, X)[1].tolist() == [0]
    for call in (
        lambda: jacobian(products, (X, Y), strict=True),
        lambda: vjp(ab.exp, X),
        lambda: jvp(ab.exp, X, Y),
        lambda: hessian(ab.exp, X),
    ):
        with pytest.raises(RuntimeError):
            call()
