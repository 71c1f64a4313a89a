import pytest

import autobit
from autobit import nn


class Scale(nn.Module):
    def forward(self, x, by=2):
        return x * by


def test_forward_hooks_replace_values_in_order_until_removed():
    layer = Scale()
    with (
        layer.register_forward_pre_hook(lambda module, args: args[0] + 1),
        layer.register_forward_hook(lambda module, args, output: output + args[0]),
        layer.register_forward_hook(lambda module, args, output: output * 10, prepend=True),
        layer.register_forward_hook(lambda module, args, output: None),
    ):
        assert layer(2) == 63
    assert layer(2) == 4


def test_hooks_with_keywords():
    layer = Scale()
    layer.register_forward_pre_hook(lambda module, args, _: (args, {"by": 5}), with_kwargs=True)
    layer.register_forward_hook(lambda module, args, kwargs, out: (out, kwargs), with_kwargs=True)
    assert layer(2) == (10, {"by": 5})


def test_only_an_always_called_hook_outlives_an_error():
    layer, seen = Scale(), []
    layer.register_forward_hook(lambda *_: seen.append("plain"))
    layer.register_forward_hook(lambda *_: seen.append("always"), always_call=True)
    with pytest.raises(TypeError):
        layer(None)
    assert seen == ["always"]


def test_backward_hooks_replace_the_gradients_at_both_ends():
    layer, x, seen = Scale(), autobit.ones((), requires_grad=True), []

    def hook(module, grad_input, grad_output):
        seen.append((grad_input[0].item(), grad_input[1], grad_output[0].item()))
        return grad_input[0] + 1, None

    layer.register_full_backward_pre_hook(lambda module, grad_output: (grad_output[0] * 10,))
    layer.register_full_backward_hook(hook)
    layer(x, 3).backward()
    assert (seen, x.grad.item()) == ([(30, None, 10)], 31)


def test_a_backward_hook_runs_when_no_input_needs_a_gradient():
    layer, seen = nn.Linear(1, 1), []
    layer.register_full_backward_hook(lambda module, grad_input, _: seen.append(grad_input))
    layer(autobit.ones(1)).backward()
    assert (seen, layer.bias.grad.item()) == ([(None,)], 1)
