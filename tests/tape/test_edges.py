import pytest

import autobit
from autobit.autograd import Function, backward, grad
from autobit.autograd.graph import GradientEdge, get_gradient_edge
from tests.stream.observing import deferred


@pytest.mark.parametrize("setting", ["never", "always"])
def test_an_edge_stays_with_the_value_before_a_write(setting):
    x = autobit.tensor([1 + 2j, 3j], requires_grad=True)
    with deferred(setting):
        for _ in range(8):
            y = x * 2
            edge = get_gradient_edge(y)
            loss = y.mul_(5j).imag.sum()
            (found,) = grad(loss, edge)
            x.grad = None
            backward([edge], [found], inputs=get_gradient_edge(x))
            assert found.tolist() == [5, 5] and x.grad.tolist() == [10, 10]


def test_an_edge_from_next_functions():
    x = autobit.ones(2, requires_grad=True)
    loss = x.unbind()[1] * 3
    node, position = loss.grad_fn.next_functions[0]
    assert grad(loss, [GradientEdge(node, position)])[0].item() == 3
    with pytest.raises(RuntimeError, match="no result 2"):
        grad(loss, GradientEdge(node, 2))


def test_the_node_of_a_function_shows_its_tensors_and_its_context():
    class Scale(Function):
        @staticmethod
        def forward(ctx, factor, x):
            ctx.factor = factor
            return x * factor

        @staticmethod
        def backward(ctx, grad):
            return None, grad * ctx.factor

    x = autobit.ones((), requires_grad=True)
    y = Scale.apply(3, x)
    assert y.grad_fn.factor == 3 and y.grad_fn.next_functions == (get_gradient_edge(x)[:2],)
    y.grad_fn.register_hook(lambda ins, outs: (ins[0] + 1,))
    y.backward()
    assert x.grad.item() == 4
