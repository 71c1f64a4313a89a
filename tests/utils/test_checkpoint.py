"""A checkpointed call has the plain call's derivatives, and keeps none of its activations."""

import weakref

import pytest

import autobit
from autobit import nn
from autobit.autograd import grad, gradcheck, gradgradcheck
from autobit.testing import assert_close
from autobit.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential


def leaf(*shape, dtype=autobit.float64):
    return autobit.randn(*shape, dtype=dtype, requires_grad=True)


@pytest.mark.parametrize("use_reentrant", [True, False, None])
def test_derivatives_of_arguments_and_of_captured_tensors(use_reentrant):
    def function(x, w):
        def block(h, *, scale):
            return {"y": (h.conj() @ w).tanh() * scale, "more": [h.exp(), None]}

        found = checkpoint(block, x @ w, scale=2, use_reentrant=use_reentrant)
        return found["y"] + checkpoint(checkpoint, autobit.sin, found["more"][0])

    inputs = [(leaf(2, 2, dtype=autobit.complex128) / 4).detach().requires_grad_() for _ in "xw"]
    assert gradcheck(function, inputs)
    assert gradgradcheck(function, inputs)


@pytest.mark.parametrize("segments", [1, 2, 3])
def test_parameters_get_gradients_through_the_same_dropout_masks(segments):
    model = nn.Sequential(
        *[x for _ in range(3) for x in (nn.Linear(8, 8), nn.Dropout(), nn.Tanh())]
    )
    x = autobit.randn(4, 8)

    def run(forward):
        autobit.manual_seed(1)
        model.zero_grad()
        forward(x).square().sum().backward()
        return [p.grad for p in model.parameters()], autobit.rand(1)

    assert_close(run(lambda x: checkpoint_sequential(model, segments, x)), run(model))


def test_activations_are_freed_and_computed_once_more():
    hidden = []

    def block(x):
        h = x * 2
        hidden.append(weakref.ref(h))
        return h.sin().sin()

    y = checkpoint(block, leaf(3))
    assert hidden[0]() is None
    y.sum().backward()
    assert [h() for h in hidden] == [None, None]
    with pytest.raises(RuntimeError, match="second time"):
        y.sum().backward()


def test_layers_with_state():
    model = nn.Sequential(
        nn.Embedding(5, 4, max_norm=9), nn.BatchNorm1d(4), nn.ReLU(inplace=True), nn.LSTM(4, 3)
    )
    tokens, parameters = autobit.arange(5), list(model.parameters())
    expected = grad(model(tokens)[0].sum(), parameters)
    assert_close(grad(checkpoint(model, tokens)[0].sum(), parameters), expected)


def test_hooks_run_once():
    x, calls = leaf(3), []
    x.register_hook(calls.append)
    checkpoint(autobit.sin, x).sum().backward()
    assert len(calls) == 1


def test_a_function_may_write_to_its_argument():
    x = leaf(3)
    (found,) = grad(checkpoint(lambda h: h.mul_(2).sin(), x.clone()).sum(), x)
    assert_close(found, 2 * (2 * x).cos())


@pytest.mark.parametrize("changed", [0, 1])
def test_a_later_write_to_an_input_is_refused(changed):
    tensors = x, bias = autobit.randn(3), leaf(3)
    y = checkpoint(lambda x: (x + bias).sin(), x)
    tensors[changed].detach().add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_another_repetition_is_refused():
    steps = [autobit.sin, autobit.cos]
    y = checkpoint(lambda x: steps.pop()(x), leaf(3))
    with pytest.raises(CheckpointError):
        y.sum().backward()


def test_a_compiled_step_uses_one_mask_for_both_passes():
    @autobit.compile(fullgraph=True)
    def step(x):
        y = checkpoint(lambda x: nn.functional.dropout(x).square(), x)
        return y.detach(), grad(y.sum(), x)[0]

    for _ in range(4):
        y, slope = step(autobit.ones(32, requires_grad=True))
        assert_close(slope, 2 * y)
