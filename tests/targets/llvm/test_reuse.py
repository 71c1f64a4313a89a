"""A replay overwrites an old gradient only where nobody could tell."""

import sys
import weakref

import numpy as np
import pytest

import autobit
from autobit.core.layout import address
from autobit.targets.llvm.reuse import unshared_grad

# The larger has memory that is aligned, under an array of its own.
SIZES = [6, 1 << 15]


class Job:
    """The gradient of a step is its argument."""

    def __init__(self, size, ending=lambda index: None):
        self.weight = weight = autobit.zeros(size, requires_grad=True)

        def step(x, index):
            (grad,) = autobit.autograd.grad((weight * x).sum(), weight)
            ending(index)
            weight.grad = grad

        self.step = autobit.compile(step, fullgraph=True)
        for value in range(4):
            self.run(value)
        assert self.step.explain().replays

    def run(self, value, index=0):
        self.step(autobit.full(self.weight.shape, float(value)), autobit.tensor([index]))
        assert self.weight.grad.tolist() == [value] * len(self.weight)


@pytest.mark.parametrize("size", SIZES)
def test_a_gradient_that_nothing_else_holds_is_used_again(size):
    job = Job(size)
    before = id(job.weight.grad), address(job.weight.grad._array)
    job.run(7)
    assert (id(job.weight.grad), address(job.weight.grad._array)) == before


HOLDERS = {
    "itself": lambda grad: grad,
    "a view": lambda grad: grad[1:],
    "detached": lambda grad: grad.detach(),
    "data": lambda grad: grad.data,
    "a bit view": lambda grad: grad._neg_view()._neg_view(),
    "NumPy": lambda grad: grad.numpy(),
    "a view in NumPy": lambda grad: grad.numpy()[1:],
    "DLPack": np.from_dlpack,
    "its array": lambda grad: grad._array,
    "a view of its array": lambda grad: grad._array[1:],
}


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("holder", HOLDERS)
def test_what_holds_an_old_gradient_keeps_its_values(holder, size):
    job = Job(size)
    held = HOLDERS[holder](job.weight.grad)
    job.run(7)
    assert set(held.tolist()) == {3}


def test_a_tape_keeps_the_gradient_that_it_saved():
    job, other = Job(6), autobit.ones(6, requires_grad=True)
    loss = (other * job.weight.grad).sum()
    job.run(7)
    loss.backward()
    assert other.grad.tolist() == [3] * 6


def test_a_weak_reference_to_an_old_gradient_dies():
    job = Job(6)
    reference = weakref.ref(job.weight.grad)
    job.run(7)
    assert reference() is None


CHANGES = {
    "an attribute": lambda grad: setattr(grad, "note", 1),
    "a write": lambda grad: grad.mul_(2),
    "history": lambda grad: grad.requires_grad_(),
    "a gradient": lambda grad: setattr(grad, "grad", autobit.ones(6)),
    "shared memory": lambda grad: grad.share_memory_(),
    "a shape": lambda grad: grad.unsqueeze_(0),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_new_gradient_has_nothing_of_the_old_one(change):
    job = Job(6)
    CHANGES[change](job.weight.grad)
    job.run(7)
    grad = job.weight.grad
    assert not (vars(grad) or grad._version or grad.requires_grad or grad.is_shared())
    assert grad.grad is None and grad.shape == (6,)


def test_the_users_memory_is_left_alone():
    job, memory = Job(6), bytearray(24)
    job.weight.grad = autobit.frombuffer(memory, dtype=autobit.float32)
    job.run(7)
    assert not any(memory)


def test_a_step_that_fails_leaves_the_old_gradient():
    table = autobit.zeros(2)
    job = Job(6, lambda index: table[index])
    with pytest.raises(IndexError):
        job.run(7, index=2)
    assert job.weight.grad.tolist() == [3] * 6


def test_no_reference_is_gained_or_lost():
    job, test = Job(6), unshared_grad(autobit.Tensor)
    layout = job.weight.grad._layout
    assert all(test(job.weight, layout) is job.weight.grad for _ in range(100))
    before = sys.getrefcount(None)
    assert all(test(job.weight, None) is None for _ in range(10_000))
    assert abs(sys.getrefcount(None) - before) < 1000
