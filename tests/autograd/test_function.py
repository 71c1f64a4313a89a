import gc
import weakref

import numpy as np
import pytest

import autobit
from autobit.autograd import Function, Variable, grad, gradcheck, gradgradcheck
from autobit.autograd.function import once_differentiable


def function(forward, backward=None):
    """A Function from two lambdas."""
    methods = {"forward": forward, "backward": backward}
    return type("Custom", (Function,), {k: staticmethod(v) for k, v in methods.items() if v}).apply


def leaf(values=(1.0, 2.0, 3.0)):
    return autobit.tensor(np.array(values), requires_grad=True)


class Square(Function):
    @staticmethod
    def forward(ctx, z):
        ctx.save_for_backward(z, None)
        return z * z

    @staticmethod
    def backward(ctx, grad):
        z, nothing = ctx.saved_tensors
        assert nothing is None
        return grad * 2 * z.conj()


class Exp(Function):
    """Saves its result, and has its context set up apart."""

    @staticmethod
    def forward(x, rate=2.0):
        return (x * rate).exp()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.rate = inputs[1]
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.rate * ctx.saved_tensors[0].conj(), None


class ExpInPlace(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        ctx.save_for_backward(x.exp_())
        return x

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0].conj()


class SinAndCos(Function):
    @staticmethod
    def forward(ctx, x):
        sin, cos = x.sin(), x.cos()
        ctx.save_for_backward(sin, cos)
        return sin, "between", cos

    @staticmethod
    def backward(ctx, of_sin, of_text, of_cos):
        assert of_text is None
        sin, cos = ctx.saved_tensors
        return of_sin * cos.conj() - of_cos * sin.conj()


reverse_gradient = function(lambda ctx, x: x, lambda ctx, grad: -grad)


def dirty_view(z):
    base = z * 1
    ExpInPlace.apply(base.conj().imag[1:])
    return base


@pytest.mark.parametrize(
    "call",
    [
        Square.apply,
        Exp.apply,
        lambda z: Exp.apply(z.conj(), rate=-0.5),
        lambda z: ExpInPlace.apply(z * 1),
        dirty_view,
        lambda z: SinAndCos.apply(z)[::2],
        lambda z: SinAndCos.apply(z)[0],
    ],
)
def test_first_and_second_derivatives(call):
    z = leaf([0.3 - 0.2j, -0.5 + 0.4j])
    assert gradcheck(call, (z,))
    assert gradgradcheck(call, (z,))


def test_forward_is_not_recorded_and_knows_what_needs_a_gradient():
    def forward(ctx, x, y, k):
        assert not autobit.is_grad_enabled()
        assert ctx.needs_input_grad == (True, False, False)
        ctx.shape = ctx.dtype = ctx.parents = "the user's own"
        return x * y

    x = leaf()
    y = function(forward, lambda ctx, grad: (grad, None, None))(x, autobit.ones(3), 5)
    assert y.grad_fn.name() == "CustomBackward"
    assert grad(y.sum(), x)[0].tolist() == [1, 1, 1]


def test_nothing_is_recorded_without_need():
    assert not Square.apply(autobit.ones(2)).requires_grad
    with autobit.no_grad():
        assert not Square.apply(leaf()).requires_grad
        assert not reverse_gradient(leaf()).requires_grad


def test_keywords_take_their_position():
    scale = function(lambda ctx, a=1, x=None, b=1: x * a * b, lambda ctx, grad: (None, grad * 7))
    x = leaf()
    assert grad(scale(x=x).sum(), x)[0].tolist() == [7, 7, 7]
    with pytest.raises(TypeError, match="keyword-only"):
        function(lambda ctx, *, x: x * 1)(x=x)


@pytest.mark.parametrize("overwritten", ["argument", "result"])
def test_saved_tensors_are_checked_for_writes(overwritten):
    x = leaf() * 1
    y = Square.apply(x) if overwritten == "argument" else Exp.apply(x)
    (x if overwritten == "argument" else y).add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_saved_tensors_are_freed():
    x = leaf()
    y = Square.apply(x).sum()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()
    assert x.grad.tolist() == [4, 8, 12]


def saves_a_view_of_its_result(ctx, x):
    result = x * 2
    ctx.save_for_backward(result[0])
    return result


@pytest.mark.parametrize(
    "call",
    [Exp.apply, ExpInPlace.apply, lambda x: SinAndCos.apply(x)[0]]
    + [function(saves_a_view_of_its_result)],
)
def test_saving_a_result_makes_no_reference_cycle(call):
    gc.disable()
    try:
        x = leaf() * 1
        y = call(x)
        references = [weakref.ref(x), weakref.ref(y), weakref.ref(y.grad_fn)]
        del x, y
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


def test_dirty_argument_is_returned_itself_with_a_new_version():
    x = leaf() * 1
    square = x * x

    def forward(ctx, x):
        ctx.mark_dirty(x)
        x.detach().numpy()[0] = 9
        return x

    assert function(forward)(x) is x
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        square.sum().backward()


def test_dirty_buffer_joins_the_tape():
    def forward(ctx, buffer, x):
        ctx.mark_dirty(buffer)
        return buffer.copy_(x)

    x, whole = leaf(), autobit.zeros(2, 3, dtype=autobit.float64)
    function(forward, lambda ctx, grad: (None, grad))(whole[1], x)
    assert grad((whole * whole).sum(), x)[0].tolist() == [2, 4, 6]


def test_dirty_leaf_is_refused():
    x = leaf()
    for target in x, x[1:]:
        with pytest.raises(RuntimeError, match="leaf Variable"):
            ExpInPlace.apply(target)
    assert x.tolist() == [1, 2, 3]


def test_dirty_argument_must_be_returned():
    with pytest.raises(RuntimeError, match="marked as dirty"):
        function(lambda ctx, x: ctx.mark_dirty(x) or x * 2)(leaf() * 1)


@pytest.mark.parametrize("materialize", [True, False])
def test_results_without_a_gradient(materialize):
    def forward(ctx, x):
        result = x * 2
        head = result[:1]
        ctx.mark_non_differentiable(head, x)
        ctx.set_materialize_grads(materialize)
        return result, head, x, x.long(), x * 3

    def backward(ctx, grad, *rest):
        zeros = [[0], [0, 0, 0], [0, 0, 0], [0, 0, 0]]
        assert [g.tolist() for g in rest] == zeros if materialize else rest == (None,) * 4
        return grad * 2

    x = leaf()
    results = function(forward, backward)(x)
    assert [y.requires_grad for y in results] == [True, False, False, False, True]
    assert grad(results[0].sum(), x)[0].tolist() == [2, 2, 2]


def test_returned_argument_keeps_its_own_history():
    x = leaf()
    y = reverse_gradient(x)
    assert y is not x and x.is_leaf and y.data_ptr() == x.data_ptr()
    (y[1:].sum() + 5 * x.sum()).backward()
    assert x.grad.tolist() == [5, 4, 4]


def test_result_that_is_returned_twice():
    x = leaf()
    a, b = function(lambda ctx, x: (x * 1,) * 2, lambda ctx, a, b: a + b)(x)
    assert grad((a + 2 * b).sum(), x)[0].tolist() == [3, 3, 3]


@pytest.mark.parametrize("call", [reverse_gradient, function(lambda ctx, x: x[:], lambda c, g: -g)])
def test_returned_view_never_loses_its_rule_to_a_write(call):
    x = leaf() * 1
    y = call(x)
    part = y[1:]
    for target in y, part:
        with pytest.raises(RuntimeError, match="custom Function"):
            target.mul_(2)
    x.mul_(2)
    for stale in y, part:
        with pytest.raises(RuntimeError, match="custom Function"):
            stale.sum().backward()


def test_returned_view_of_a_temporary_can_be_written():
    x = leaf()
    y = function(lambda ctx, x: (x * 2).view(3, 1), lambda ctx, grad: grad.view(3) * 2)(x)
    y[0].mul_(5)
    assert grad(y.sum(), x)[0].tolist() == [10, 2, 2]


def test_backward_may_write_to_its_gradient():
    x, seed = leaf(), autobit.ones(3, dtype=autobit.float64)
    (x + function(lambda ctx, x: x * 2, lambda ctx, grad: grad.mul_(2))(x)).backward(seed)
    assert (x.grad.tolist(), seed.tolist()) == ([3, 3, 3], [1, 1, 1])


def test_broadcast_gradient_and_extra_nones_are_accepted():
    x = leaf()
    y = function(lambda ctx, x: x.expand(2, 3).float(), lambda ctx, grad: (grad, None))(x)
    y.sum().backward()
    assert (x.grad.tolist(), x.grad.dtype) == ([2, 2, 2], autobit.float64)


@pytest.mark.parametrize(
    ("backward", "error", "match"),
    [
        (lambda ctx, g: g, RuntimeError, r"expected 2, got 1"),
        (lambda ctx, g: (g, None, g), RuntimeError, r"expected 2, got 3"),
        (lambda ctx, g: (g[:2], None), RuntimeError, r"got shape \[2\]"),
        (lambda ctx, g: (g.sum(), None), RuntimeError, r"got shape \[\]"),
        (lambda ctx, g: (g, g), RuntimeError, "was not a tensor"),
        (lambda ctx, g: (1.0, None), TypeError, "returned a float"),
        (None, NotImplementedError, "no backward"),
    ],
)
def test_bad_backward(backward, error, match):
    x = leaf()
    with pytest.raises(error, match=match):
        (x + function(lambda ctx, x, k: x * k, backward)(x, 2)).sum().backward()
    assert x.grad is None


def test_bad_forward():
    with pytest.raises(TypeError, match="can only save tensors"):
        function(lambda ctx, x: ctx.save_for_backward(3))(leaf())
    with pytest.raises(RuntimeError, match=r"Square\.apply"):
        Square()(leaf())
    assert autobit.is_grad_enabled()


def test_backward_inside_backward():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    def backward(ctx, seed):
        with autobit.enable_grad():
            x = ctx.saved_tensors[0].detach().requires_grad_()
            (x**3).backward(seed)
        return x.grad

    x = leaf()
    function(forward, backward)(x).sum().backward()
    assert x.grad.tolist() == [3, 12, 27]


def test_once_differentiable():
    @once_differentiable
    def backward(ctx, grad):
        return grad * autobit.from_numpy(2 * ctx.saved_tensors[0].detach().numpy())

    x = leaf()
    y = function(lambda ctx, x: ctx.save_for_backward(x) or x * x, backward)(x).sum()
    (first,) = grad(y, x, create_graph=True)
    assert first.tolist() == [2, 4, 6]
    with pytest.raises(RuntimeError, match="once_differentiable"):
        grad((first * x).sum(), x)


def test_variable():
    x = leaf()
    assert isinstance(x, Variable) and not isinstance(1.0, Variable)
    assert not Variable(x * 2).requires_grad
    wrapped = Variable(x, requires_grad=True)
    assert wrapped.is_leaf and wrapped is not x and wrapped.data_ptr() == x.data_ptr()
    with pytest.raises(TypeError, match="expected a tensor"):
        Variable([1.0])
