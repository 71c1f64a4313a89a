"""Hooks on saved tensors."""

import gc
import math
import threading
import weakref

import pytest

import autobit as torch
from autobit.autograd import grad, graph
from autobit.core import modes
from autobit.utils.checkpoint import checkpoint


def same(x):
    return x


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, g):
        return 2 * g * ctx.saved_tensors[0]


SQUARES = {
    "op": lambda x: x * x,
    "function": Square.apply,
    "in_place": lambda x: x.clone().mul_(x),
    "checkpoint": lambda x: checkpoint(torch.mul, x, x),
}


@pytest.mark.parametrize("square", SQUARES.values(), ids=SQUARES)
@pytest.mark.parametrize(
    ("hooks", "slope"),
    [((same, same), 2.5), ((torch.Tensor.item, torch.tensor), 2.5), ((torch.round, same), 2)],
)
def test_backward_uses_what_comes_back_and_keeps_its_history(square, hooks, slope):
    x = torch.tensor(1.25, requires_grad=True)
    with graph.saved_tensors_hooks(*hooks):
        y = square(x)
    (first,) = grad(y, x, create_graph=True)
    assert (y.item(), first.item(), grad(first, x)[0].item()) == (1.5625, slope, 2)
    assert not modes.current.saving


def test_a_saved_result_and_a_bit_view():
    z = torch.tensor(0.5j, requires_grad=True)
    with graph.save_on_cpu(pin_memory=True):
        y = z.conj().exp().real
    (first,) = grad(y, z, create_graph=True)
    assert first.item() == pytest.approx(complex(math.cos(0.5), -math.sin(0.5)))
    assert grad(first.real, z)[0].item() == pytest.approx(first.item())


def test_the_memory_of_a_saved_tensor_is_let_go():
    x = torch.ones(3, requires_grad=True)
    with graph.saved_tensors_hooks(torch.Tensor.tolist, torch.tensor):
        hidden = x * 2
        y = hidden.sin()
    memory = weakref.ref(hidden._array)
    del hidden
    gc.collect()
    assert memory() is None
    assert grad(y.sum(), x)[0].tolist() == pytest.approx([2 * math.cos(2)] * 3)


def test_only_the_innermost_pair_of_this_thread_applies():
    packed, x = [], torch.ones(2, requires_grad=True)
    with graph.saved_tensors_hooks(lambda x: packed.append("outer"), same):
        with graph.saved_tensors_hooks(lambda x: packed.append("inner"), same):
            x.sin()
        thread = threading.Thread(target=x.sin)
        thread.start()
        thread.join()
        x.sin(), x + 1, x.detach().sin()
    assert packed == ["inner", "outer"]


def test_a_write_to_the_original_is_an_error_unless_a_copy_was_kept():
    x = torch.ones((), requires_grad=True)
    hidden = x * 1
    with graph.save_on_cpu():
        spoilt = hidden.sin()
    with graph.allow_mutation_on_saved_tensors():
        whole = hidden.sin()
    hidden.add_(1)
    assert grad(whole, x, retain_graph=True)[0].item() == pytest.approx(math.cos(1))
    with pytest.raises(RuntimeError, match="inplace"):
        spoilt.backward()


@pytest.mark.parametrize(
    ("hooks", "error", "message"),
    [
        ((same, str), TypeError, "returned a str"),
        ((same, torch.sum), RuntimeError, r"returned shape \[\]"),
        ((torch.Tensor.zero_, same), RuntimeError, "modified its input"),
        ((same, 3), TypeError, "unpack_hook is 3"),
    ],
)
def test_bad_hooks(hooks, error, message):
    x = torch.ones(2, requires_grad=True) * 1
    with pytest.raises(error, match=message), graph.saved_tensors_hooks(*hooks):
        x.sin().sum().backward()
    assert not modes.current.saving


@pytest.mark.parametrize(
    "hooks", [(torch.detach, same), (lambda x: x.detach().numpy(), torch.from_numpy)]
)
def test_an_in_place_op_does_not_spoil_a_view_that_it_saved(hooks):
    x, source = torch.tensor(5.0, requires_grad=True), torch.tensor(1.0, requires_grad=True)
    with graph.saved_tensors_hooks(*hooks):
        y = (x * 1).scatter_reduce_(0, torch.tensor(0), source, "amin")
    assert [slope.item() for slope in grad(y, (x, source))] == [0, 1]


def test_a_freed_tape():
    with graph.save_on_cpu():
        y = torch.ones((), requires_grad=True).sin()
    y.backward()
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()


def test_hooks_can_be_banned():
    with (
        graph.disable_saved_tensors_hooks("not here"),
        pytest.raises(RuntimeError, match="not here"),
    ):
        graph.save_on_cpu().__enter__()
    with graph.save_on_cpu(), pytest.raises(RuntimeError, match="not here"):
        graph.disable_saved_tensors_hooks("not here").__enter__()


def test_increment_version_tells_of_a_write_through_numpy():
    x = torch.ones(2)
    y = (x * torch.ones(2, requires_grad=True)).sum()
    graph.increment_version([x])
    with pytest.raises(RuntimeError, match="inplace"):
        y.backward()


def test_inside_a_compiled_step():
    @torch.compile(fullgraph=True)
    def slope(x):
        with graph.saved_tensors_hooks(torch.round, same):
            return grad(x * x, x)[0]

    values = [slope(torch.tensor(x, requires_grad=True)).item() for x in (1.25, 2.25, 2.75)]
    assert (values, slope.explain().replays) == ([2, 4, 6], 2)
