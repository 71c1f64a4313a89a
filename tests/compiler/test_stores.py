"""A function may leave a tensor that it made in an attribute, if it has no use for the old one."""

import types

import pytest

import autobit as torch
from autobit import nn
from autobit.compiler import CompileWarning


@pytest.mark.parametrize("whole_step", [True, False])
@pytest.mark.parametrize("norm", [nn.utils.weight_norm, nn.utils.spectral_norm])
@pytest.mark.parametrize("name", ["weight", "bias"])
def test_computed_weights(like_eager, trainer, norm, name, whole_step):
    def script(compile):
        job = trainer(layer := norm(nn.Linear(6, 6), name), optimizer=torch.optim.SGD)
        job.model = job.model if whole_step else compile(job.model)
        step = compile(job.train) if whole_step else job.train
        for _ in range(2):
            with torch.no_grad():
                yield job.loss(*job.batch()), getattr(layer, name)
            for _ in range(3):
                yield step(*job.batch()), job.model, getattr(layer, name)

    like_eager(script, deferred=not whole_step)


def test_a_stored_tensor_is_on_the_tape(like_eager):
    class Keeps(nn.Linear):
        def forward(self, x):
            self.hidden = super().forward(x).tanh()
            return self.hidden.sum(1)

    def script(compile):
        model = compile(Keeps(3, 2))
        for size in 4, 4, 4, 5, 4, 5, 5, 5:
            x = torch.randn(size, 3, requires_grad=True)
            (model(x).sum() + model.hidden.square().sum()).backward()
            yield model.hidden, model, x.grad

    like_eager(script, deferred=True)


def test_the_shape_of_the_old_tensor_is_guarded(like_eager):
    def script(compile):
        state = types.SimpleNamespace(last=torch.zeros(1))

        @compile
        def function(x):
            count, state.last = len(state.last), x * 2
            return x + count

        for size in 2, 2, 2, 3, 2, 2:
            yield function(torch.randn(size)), state.last

    like_eager(script)


def _reads(state, x):
    result, state.a = state.a + x, x * 2
    return result


def _returns(state, x):
    result, state.a = state.a, x * 2
    return result


def _shifts(state, x):
    state.b, state.a = state.a, x * 2


def _keeps_a_view(state, x):
    state.b, state.a = state.a[:], x * 2


@pytest.mark.parametrize("function", [_reads, _returns, _shifts, _keeps_a_view])
@pytest.mark.usefixtures("never_deferred")
def test_a_use_of_the_old_tensor_rules_a_replay_out(like_eager, function):
    def script(compile):
        state, step = types.SimpleNamespace(a=torch.zeros(2), b=torch.ones(2)), compile(function)
        for _ in range(5):
            yield step(state, torch.randn(2)), state.a, state.b

    with pytest.warns(CompileWarning, match="the function changes"):
        like_eager(script, replayed=False)
