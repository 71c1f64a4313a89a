import numpy as np
import pytest

import autobit


def leaves():
    return autobit.full((2,), 2.0, requires_grad=True), autobit.full((2,), 5.0, requires_grad=True)


def product(x, y):
    return x * y


@pytest.mark.parametrize(
    "backward",
    [
        lambda grad, x, y: (grad * y, grad * x),
        [lambda grad, y: grad * y, lambda grad, x: grad * x],
        {"y": lambda grad, *, x: grad * x, "x": lambda g, out, x, one=1: g * out / x * one},
    ],
    ids=["joint", "list", "dict"],
)
def test_forms_of_backward(register, backward):
    op, (x, y) = register(product, backward=backward), leaves()
    (op(x, y) + op(3.0, y=y)).sum().backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([5, 5], [5, 5])


@pytest.mark.parametrize("backward", [None, [lambda grad, y: grad * y], lambda grad, y: grad * y])
def test_missing_derivative_is_an_error_only_when_it_is_needed(register, backward):
    op, (x, y) = register(product, backward=backward), leaves()
    result = op(x.detach(), y)
    assert result.tolist() == [10, 10]
    with pytest.raises(NotImplementedError, match=r"mine has no derivative for `y`.*backward="):
        result.sum().backward()


def test_none_declares_a_constant(register):
    op, (x, y) = register(product, backward=[lambda grad, y: grad * y, None]), leaves()
    op(x, y).sum().backward()
    assert y.grad is None and not op(x.detach(), y).requires_grad


def test_only_what_a_rule_names_is_saved(register):
    op = register(product, backward=[lambda grad, y: grad * y, lambda grad, x: grad * x])
    x, y = leaves()[0] * 1, autobit.ones(2)
    first, second = op(x, y), op(x, y)
    x.zero_()
    first.add_(1).sum().backward()
    y.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        second.sum().backward()


def test_unused_result_has_a_gradient_of_zeros(register):
    op = register(lambda x: (2 * x, x.sum()), backward=lambda grad: 2 * grad[0] + grad[1])
    x, _ = leaves()
    op(x)[1].backward()
    assert x.grad.tolist() == [1, 1]


@pytest.mark.parametrize("backward", [lambda grad: grad.unbind(), [lambda grad: grad.unbind()]])
def test_list_of_tensors(register, backward):
    x, y = leaves()
    register(lambda xs: np.stack(xs), backward=backward)([x, y])[1].sum().backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([0, 0], [1, 1])


@pytest.mark.parametrize(
    ("backward", "kind", "message"),
    [
        (lambda grad: grad.numpy(), TypeError, "returned a ndarray for `x`"),
        (lambda grad: grad.sum(), RuntimeError, r"shape \[\] for `x`; return its shape \[2\]"),
        (lambda grad: (grad, grad), RuntimeError, "1 gradients too many"),
    ],
)
def test_rule_that_returns_the_wrong_thing(register, backward, kind, message):
    with pytest.raises(kind, match=message):
        register(np.sin, backward=backward)(leaves()[0]).sum().backward()


def test_one_tensor_is_not_taken_for_a_list_of_gradients(register):
    with pytest.raises(RuntimeError, match=r"for `xs`; return gradients nested like \(\*, \*\)"):
        register(lambda xs: sum(xs), backward=[lambda grad: grad])(leaves()).sum().backward()


def test_rule_may_write_to_its_grad(register):
    x, y = leaves()
    (y + register(lambda x: 3 * x, backward=lambda grad: grad.mul_(3))(x)).sum().backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([3, 3], [1, 1])


def test_forward_mode_comes_from_the_backward_rule(register):
    x, tangent = autobit.zeros(2), autobit.tensor([1.0, 2.0])

    def pushed(backward):
        return autobit.func.jvp(register(np.exp, backward=backward), (x,), (tangent,))[1].tolist()

    def through_numpy(x):
        return autobit.tensor(x.detach().numpy())

    assert pushed(lambda grad, out: grad * out) == [1, 2]
    assert pushed(lambda grad, out: grad * through_numpy(out)) == [1, 2]
    assert pushed(lambda grad: autobit.zeros_like(grad)) == [0, 0]
    with pytest.raises(RuntimeError, match=r"mine: .*numpy.*no forward mode"):
        pushed(lambda grad, out: through_numpy(grad) * out)
    for cut in (
        lambda grad, out: grad.detach() * out,
        lambda grad, out: out.clone().mul_(grad.data),
        autobit.no_grad()(lambda grad, out: grad * out),
    ):
        with pytest.raises(RuntimeError, match=r"mine: .*detach.*no forward mode"):
            pushed(cut)
    with pytest.raises(NotImplementedError, match="no derivative"):
        pushed(None)
