"""A gradient that is of a subclass takes over none of the backward pass's own ops."""

import io
import pickle

import pytest

import autobit as ab


class Loud(ab.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        assert func.__name__ not in ("add", "add_", "neg")
        return super().__torch_function__(func, types, args, kwargs)


class Marking(ab.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad.as_subclass(Loud)


def test_from_a_function_or_a_hook():
    x = ab.ones(1, requires_grad=True)
    Marking.apply(-x).backward()
    assert x.grad.item() == -1
    (y := x + x + x).register_hook(lambda grad: grad.as_subclass(Loud))
    y.backward()
    assert x.grad.item() == 2


def test_assigned_to_grad():
    x = ab.ones(1, requires_grad=True)
    x.grad = given = ab.ones(1).as_subclass(Loud)
    (2 * x).backward()
    assert x.grad is given and given.item() == 3


@pytest.mark.parametrize("method", [ab.Tensor.add, ab.Tensor.div])
def test_a_method_with_a_gate_can_be_pickled(method):
    assert pickle.loads(pickle.dumps(method)) is method
    ab.save(method, file := io.BytesIO())
    assert ab.load(io.BytesIO(file.getvalue()), weights_only=False) is method
