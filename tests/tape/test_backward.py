import gc
import math
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autobit
from autobit.autograd import backward, grad


def leaf(values=(1.0, 2.0, 3.0)):
    return autobit.tensor(np.array(values), requires_grad=True)


def test_shared_paths_add_up_and_grad_accumulates():
    x = leaf()
    y = x * 2
    loss = (y * y + y + x).sum()
    loss.backward(retain_graph=True)
    first = x.grad
    assert first.tolist() == [11, 19, 27]
    loss.backward()
    assert x.grad is first and first.tolist() == [22, 38, 54]


def test_several_roots_of_which_one_feeds_another():
    x = leaf()
    y = x * x
    backward([y, y.sum(), x], [x.detach(), None, autobit.ones(3)])
    assert x.grad.tolist() == [5, 13, 25]


def test_derivatives_of_high_order():
    x = leaf(0.5)
    derivative = 1 / (1 - x)
    for order in range(1, 7):
        (derivative,) = grad(derivative, x, create_graph=True)
        assert derivative.item() == pytest.approx(math.factorial(order) * 2 ** (order + 1))


def test_backward_can_be_recorded_into_grad():
    x = leaf()
    (x**3).sum().backward(create_graph=True)
    recorded = x.grad
    (x * x).sum().backward()
    assert x.grad.tolist() == [5, 16, 33] and not x.grad.requires_grad
    assert grad(recorded.sum(), x)[0].tolist() == [6, 12, 18]


def test_only_the_gradients_asked_for_are_computed():
    x, w = leaf(), leaf()
    spoilt = w * 1
    other = spoilt * spoilt
    spoilt.add_(1)
    loss = (x * other).sum()
    assert grad(loss, {"x": x}, retain_graph=True)["x"].tolist() == [1, 4, 9]
    assert x.grad is None
    loss.backward(inputs=[x, other])
    assert (x.grad.tolist(), other.grad.tolist(), w.grad) == ([1, 4, 9], [1, 2, 3], None)


def test_unused_inputs():
    x, unused = leaf(), leaf([1.0])
    with pytest.raises(RuntimeError, match="allow_unused"):
        grad(x.sum(), [x, unused])
    assert grad(x.sum(), [x, unused], allow_unused=True)[1] is None
    assert grad(x.sum(), [x, unused], materialize_grads=True)[1].tolist() == [0]


def test_broadcasting_and_promotion_are_undone():
    x = autobit.ones(2, 1, requires_grad=True)
    (x * autobit.tensor(np.array([1 + 2j, 3 + 4j]))).imag.sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (autobit.float32, [[6], [6]])


def test_grad_has_the_memory_order_of_its_tensor():
    x = autobit.ones(3, 2).t().requires_grad_()
    for _ in range(2):
        (x * autobit.ones(2, 3)).sum().backward(create_graph=True)
        assert x.grad.stride() == x.stride()


def test_leaves_never_share_a_grad():
    x, y = leaf(), leaf()
    (x + y).backward(autobit.ones(3, dtype=autobit.float64))
    x.grad.zero_()
    assert y.grad.tolist() == [1, 1, 1]


@pytest.mark.parametrize("seed_of", [lambda grad: grad, lambda grad: grad.data])
def test_own_grad_as_the_seed(seed_of):
    x = leaf()
    x.grad = autobit.ones(3, dtype=autobit.float64)
    seed = seed_of(x.grad)
    x.backward(seed)
    assert (x.grad.tolist(), seed.tolist()) == ([2, 2, 2], [1, 1, 1])


@pytest.mark.parametrize("assigned", [lambda x: (-x).neg_view(), lambda x: x[0].expand(3)])
def test_accumulation_onto_an_awkward_grad(assigned):
    x = leaf()
    x.grad = assigned(autobit.ones(3, dtype=autobit.float64))
    (x * x).sum().backward()
    assert x.grad.tolist() == [3, 5, 7] and not x.grad.is_neg()


def test_second_backward_through_a_freed_tape():
    x = leaf()
    square = x * x
    square.sum().backward()
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        (square + x).sum().backward()
    assert x.grad.tolist() == [2, 4, 6]


def test_saved_tensors_are_freed_by_backward():
    hidden = leaf() * 2
    loss, reference = (hidden * hidden).sum(), weakref.ref(hidden)
    del hidden
    assert reference() is not None
    loss.backward()
    assert reference() is None


@pytest.mark.parametrize(
    "write",
    [
        lambda y: y.add_(1),
        lambda y: y.detach().zero_(),
        lambda y: y[1:].neg_view().mul_(2),
        lambda y: y.unsqueeze_(0),
        lambda y: y.__setitem__(autobit.tensor([0]), 5),
        autobit.no_grad(lambda y: autobit.neg(y, out=y)),
    ],
)
@pytest.mark.parametrize("saved", ["operand", "result"])
def test_overwritten_saved_tensor_is_caught_and_no_grad_changes(write, saved):
    x, w = leaf(), leaf()
    operand = x * 1
    result = operand.sin() if saved == "operand" else operand.exp()
    loss = result.sum() + w.sum()
    write(operand if saved == "operand" else result)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    assert x.grad is None and w.grad is None and autobit.is_grad_enabled()


def test_write_to_what_no_rule_needs_is_harmless():
    x = leaf()
    y = x * 1
    loss = (y * 2 + y).sum()
    y.zero_()
    assert grad(loss, x)[0].tolist() == [3, 3, 3]


@pytest.mark.parametrize(
    ("call", "error", "match"),
    [
        (lambda x: x.backward(), RuntimeError, "scalar outputs"),
        (lambda x: (x.sum() * 1j).backward(), RuntimeError, "real scalar"),
        (lambda x: x.backward(autobit.ones(2)), RuntimeError, "mismatch"),
        (lambda x: x.backward(autobit.ones(3) * 1j), RuntimeError, "mismatch"),
        (lambda x: x.backward(1.0), TypeError, "pass a tensor"),
        (lambda x: x.detach().sum().backward(), RuntimeError, "does not require grad"),
        (lambda x: x.sum().backward(inputs=[]), RuntimeError, "empty"),
        (lambda x: grad(x.sum(), x.detach()), RuntimeError, "does not require grad"),
        (lambda x: grad([x.sum(), x.sum()], x, [None]), RuntimeError, "one for each"),
        (lambda x: grad(x.sum(), [x.tolist()]), TypeError, "expected a tensor"),
    ],
)
def test_bad_arguments(call, error, match):
    x = leaf()
    with pytest.raises(error, match=match):
        call(x)
    assert x.grad is None


def written_through_a_view(x):
    y = x * 1
    y[1:].mul_(y[:-1]).exp_()
    return y


def hooked(x):
    y = x * 2
    y.retain_grad()
    y.register_hook(lambda grad: grad)
    return y


@pytest.mark.parametrize(
    "build",
    [
        lambda x: x.exp().tanh(),
        lambda x: x.exp().unbind()[0].exp(),
        lambda x: x.sort().values.max(0).values,
        lambda x: grad(x.exp().sum(), x, create_graph=True)[0],
        lambda x: (x * 1).mul_(x).sin_(),
        written_through_a_view,
        hooked,
    ],
)
@pytest.mark.parametrize("run_backward", [False, True])
def test_tape_dies_without_the_garbage_collector(build, run_backward):
    gc.disable()
    try:
        x = leaf()
        y = build(x)
        if run_backward:
            y.sum().backward(retain_graph=True)
        # Every node of the tape holds the leaf's, however indirectly.
        references = [weakref.ref(x), weakref.ref(x._node), weakref.ref(y)]
        del x, y
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


def test_threads_run_backward_through_a_shared_tape():
    x = leaf()
    shared = x * x

    def gradient(k):
        return grad((shared * k).sum(), x, retain_graph=True)[0].tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(gradient, range(40))) == [[2 * k, 4 * k, 6 * k] for k in range(40)]


def test_threads_accumulate_into_a_shared_leaf():
    x = autobit.zeros(200_000, requires_grad=True)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: x.sum().backward(), range(100)))
    assert (x.grad == 100).all()
