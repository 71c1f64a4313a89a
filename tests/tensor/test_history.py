"""`requires_grad`, `grad`, hooks, `data` and `set_`."""

import numpy as np
import pytest

import autobit
from autobit.autograd import grad


def leaf(values=(1.0, 2.0, 3.0)):
    return autobit.tensor(np.array(values), requires_grad=True)


def test_hooks_see_the_whole_gradient_in_order_until_removed():
    x, seen = leaf(), []
    y = x * 1
    doubling = y.register_hook(lambda grad: grad * 2)
    y.register_hook(lambda grad: seen.append(grad.tolist()))
    loss = (y + y * y).sum()
    assert grad(loss, x, retain_graph=True)[0].tolist() == [6, 10, 14]
    doubling.remove()
    loss.backward()
    assert seen == [[6, 10, 14], [3, 5, 7]]


def test_hook_may_write_to_its_gradient():
    x, y = leaf(), leaf()
    x.register_hook(lambda grad: grad.mul_(5))
    (x + y).sum().backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([5, 5, 5], [1, 1, 1])


@pytest.mark.parametrize(
    ("hook", "error"),
    [
        (lambda grad: grad[:1], RuntimeError),
        (lambda grad: grad.float(), RuntimeError),
        (lambda grad: 3, TypeError),
        (lambda grad: 1 / 0, ZeroDivisionError),
    ],
)
def test_failing_hook_changes_no_grad(hook, error):
    x, y = leaf(), leaf()
    x.register_hook(hook)
    with pytest.raises(error):
        (x + y).sum().backward()
    assert x.grad is None and y.grad is None


def test_hook_stays_with_the_old_value_and_retain_grad_follows_the_new():
    y, seen = leaf() * 1, []
    y.register_hook(lambda grad: seen.append(grad.tolist()))
    y.retain_grad()
    y.mul_(2)
    y[0].mul_(5)
    y.sum().backward()
    assert y.retains_grad and y.grad.tolist() == [1, 1, 1] and seen == [[10, 2, 2]]


def test_retain_grad_is_served_by_every_kind_of_backward():
    x = leaf()
    y, unretained = x * 2, x * 3
    y.retain_grad()
    loss = (y + unretained).sum()
    grad(loss, x, retain_graph=True)
    loss.backward(inputs=[x], retain_graph=True)
    loss.backward()
    assert y.grad.tolist() == [3, 3, 3] and unretained.grad is None


def test_hook_after_accumulation():
    x, seen = leaf(), []
    x.register_post_accumulate_grad_hook(lambda tensor: seen.append(tensor.grad.tolist()))
    x.sum().backward()
    x.sum().backward()
    assert seen == [[1, 1, 1], [2, 2, 2]]


def test_frozen_leaf_gets_no_grad_and_thaws_with_its_hooks_and_its_tape():
    x = leaf()
    x.register_hook(lambda grad: -grad)
    loss = (x * x).sum()
    x.requires_grad = False
    loss.backward(retain_graph=True)
    assert x.grad is None
    x.requires_grad = True
    assert grad(loss + x.sum(), x)[0].tolist() == [-3, -5, -7]


@pytest.mark.parametrize(
    ("call", "error", "match"),
    [
        (lambda x: x.long().requires_grad_(), RuntimeError, "floating point and complex"),
        (lambda x: (x * 2).requires_grad_(False), RuntimeError, "use detach"),
        (lambda x: x.detach().register_hook(print), RuntimeError, "require gradient"),
        (lambda x: x.detach().retain_grad(), RuntimeError, "require gradient"),
        (lambda x: (x * 2).register_post_accumulate_grad_hook(print), RuntimeError, "not a leaf"),
        (lambda x: x.register_hook(None), TypeError, "pass a function"),
        (lambda x: setattr(x, "grad", autobit.ones(3)), RuntimeError, "same dtype and shape"),
        (lambda x: setattr(x, "grad", x.detach()[1:]), RuntimeError, "same dtype and shape"),
        (lambda x: setattr(x, "data", x.long()), RuntimeError, "detach it"),
        (lambda x: x.set_(x.detach() * 2), RuntimeError, "leaf Variable"),
        (lambda x: x.detach().set_(x), RuntimeError, "no derivative"),
        (lambda x: x.detach().set_(autobit.ones(3)), RuntimeError, "float64"),
    ],
)
def test_bad_input(call, error, match):
    x = leaf()
    with pytest.raises(error, match=match):
        call(x)
    assert x.tolist() == [1, 2, 3] and x.requires_grad and x.grad is None


def test_writes_to_data_are_not_counted():
    x = leaf()
    x.data.mul_(2)
    x.data -= 1
    assert x.tolist() == [1, 3, 5] and x._version == 0 and not x.data.requires_grad


def test_augmented_assignment_to_data_keeps_views_tied():
    x = leaf()
    y = x * 1
    head = y[:1]
    y.data -= 0
    head.data -= 0
    head.mul_(3)
    assert grad(y.sum(), x)[0].tolist() == [3, 1, 1]


def test_in_place_op_with_own_data_saves_the_old_values():
    x = leaf()
    y = x * 1
    assert grad(y.mul_(y.data).sum(), x)[0].tolist() == [1, 2, 3]


def test_leaf_can_take_data_of_another_shape_and_dtype():
    x = leaf()
    x.sum().backward()
    early = x.sum()
    x.data = autobit.ones(2)
    with pytest.raises(RuntimeError, match=r"had shape \[3\]"):
        early.backward()
    (x * 3).sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (autobit.float32, [3, 3])


def test_set_():
    x, source = autobit.ones(1), autobit.arange(8.0)
    assert x.set_(source).data_ptr() == source.data_ptr()
    assert x.set_(source[2:], 1, (2, 2), (1, 2)).tolist() == [[3, 5], [4, 6]]
    assert x.set_(source, 0, (1, 2)).tolist() == [[0, 1]]
    assert x.set_().shape == (0,)
