import gc
import weakref

import numpy as np
import pytest

import autobit
from autobit.autograd import Function, grad
from autobit.autograd.graph import Node, register_multi_grad_hook
from tests.stream.observing import deferred


def leaf(*values):
    return autobit.tensor(values, dtype=autobit.float64, requires_grad=True)


def accumulator(x):
    return x.expand_as(x).grad_fn.next_functions[0][0]


def listed(grads):
    return [x if x is None else x.tolist() for x in grads]


def test_the_order_of_hooks_and_what_each_sees():
    x, w, seen = leaf(1, 2), leaf(3), []
    y = x * w
    y.grad_fn.register_hook(lambda ins, outs: seen.append(listed(ins + outs)) or (-ins[0], None))
    y.grad_fn.register_prehook(lambda outs: (outs[0] * 10,))
    y.register_hook(lambda g: g * 2)
    y.retain_grad()
    y.sum().backward()
    assert seen == [[[60, 60], [60], [20, 20]]] and isinstance(y.grad_fn, Node)
    assert listed([y.grad, x.grad, w.grad]) == [[2, 2], [-60, -60], None]


def test_a_node_that_does_not_run_calls_no_hook():
    x, seen = leaf(1), []
    y = x * 2
    for node in y.grad_fn, accumulator(x):
        node.register_prehook(seen.append)
    grad(y * 3, y)
    assert not seen
    grad(y * 3, x)
    assert len(seen) == 1


def test_the_results_of_one_op_share_a_node():
    x, seen = leaf(1, 2, 3), []
    a, b, c = x.unbind()
    node = a.grad_fn
    assert node is c.grad_fn and (b * 2).grad_fn.next_functions[0] == (node, 1) and c.output_nr == 2
    node.register_prehook(lambda outs: seen.append(listed(outs)) or (None, None, outs[2]))
    node.metadata["note"] = 1
    (a * 5 + c * 7).backward()
    assert seen == [[5, None, 7]] and x.grad.tolist() == [0, 0, 7] and b.grad_fn.metadata["note"]


def test_an_in_place_op_shows_as_the_op():
    x, w, seen = leaf(2), leaf(3), []
    y = (x + 1).mul_(w)
    assert y.grad_fn.next_functions[1][0].variable is w
    y.grad_fn.register_hook(lambda ins, outs: seen.append(listed(ins)))
    y.backward()
    assert seen == [[[3], [3]]]


def test_hooks_around_accumulation():
    x, seen = leaf(1), []
    x.grad = autobit.ones_like(x)
    accumulator(x).register_prehook(lambda outs: (outs[0] * 2,))
    with accumulator(x).register_hook(lambda ins, outs: seen.append(listed([*outs, x.grad, *ins]))):
        (x * 5).backward()
    (x * 5).backward()
    assert seen == [[[10], [11]]] and x.grad.item() == 21


def test_a_hook_is_differentiated_too():
    x = leaf(3)
    y = x + 0
    with y.grad_fn.register_hook(lambda ins, outs: (ins[0] * x, None)):
        (first,) = grad(y * y, x, create_graph=True)
    assert first.item() == 18 and grad(first, x)[0].item() == 12


@pytest.mark.parametrize(
    ("hook", "error", "message"),
    [
        (lambda ins, outs: ins[0], TypeError, "tuple"),
        (lambda ins, outs: ins[:1], RuntimeError, "number"),
        (lambda ins, outs: (ins[0], ins[0]), RuntimeError, "None"),
        (lambda ins, outs: (ins[0].sum(), None), RuntimeError, "shape"),
    ],
)
def test_bad_results(hook, error, message):
    x = leaf(1, 2)
    y = x * 2
    y.grad_fn.register_hook(hook)
    with pytest.raises(error, match=message):
        y.sum().backward()
    assert x.grad is None


class Dropping(Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return None


def test_a_hook_on_several_tensors():
    x, w, seen, first = leaf(2), leaf(3), [], []
    y, unused, dropped = x * w, x * 2, w * 2
    loss = y * 5 + Dropping.apply(dropped)
    handle = register_multi_grad_hook([x, y, unused, dropped, y], lambda g: seen.append(listed(g)))
    register_multi_grad_hook([x, y], lambda g: first.append(g.item()), mode="any")
    loss.backward(retain_graph=True)
    grad(loss, y, retain_graph=True)
    handle.remove()
    loss.backward()
    assert seen == [[[15], [5], None, None, [5]], [None, [5], None, None, [5]]]
    assert first == [5, 5, 5]


def test_a_hook_on_several_tensors_makes_no_cycle():
    y = leaf(1) * 2
    register_multi_grad_hook([y], print)
    node = weakref.ref(y.grad_fn)
    gc.disable()
    try:
        del y
        assert node() is None
    finally:
        gc.enable()


def descend(prepare, steps, hooked):
    """In the `hooked` steps, hooks multiply the gradient by 6."""
    x = leaf(1, 2)
    node = accumulator(x)

    @prepare
    def step(is_hooked):
        y = x * 2
        if is_hooked:
            y.grad_fn.register_prehook(lambda outs: (outs[0] * 3,))
        x.grad = None
        (y + 1).sum().backward()
        with autobit.no_grad():
            x.sub_(x.grad)

    for n in range(steps):
        handle = n in hooked and node.register_prehook(lambda outs: (outs[0] * 2,))
        step(n in hooked and n % 2 == 0)
        if handle:
            handle.remove()
    moved = sum(2 if n not in hooked else 4 if n % 2 else 12 for n in range(steps))
    np.testing.assert_allclose(x.detach(), [1 - moved, 2 - moved])


@pytest.mark.parametrize("hooked", [range(30, 36), range(50), range(0, 50, 7), [1, 2, 3]])
def test_in_a_fused_loop(hooked):
    with deferred("always") as fused:
        descend(lambda step: step, 50, hooked)
        assert fused() or len(hooked) > 6


@pytest.mark.slow
def test_in_a_loop_that_fuses_by_itself():
    with deferred("auto") as fused:
        descend(lambda step: step, 400, [*range(300, 340), 390])
        assert fused()


@pytest.mark.filterwarnings("ignore:.*compile")
def test_in_a_compiled_step():
    descend(autobit.compile, 24, range(8, 18))
