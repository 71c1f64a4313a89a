"""A compiled module or forward pass, with `backward` called outside, goes through the stream."""

import copy
import pickle

import pytest

import autobit as torch
from autobit import nn
from autobit.compiler.deferral import MOST_MISSES

CALLS = MOST_MISSES + 5  # so that the last ones go straight to the stream


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk, self.head, self.unused = nn.Linear(4, 3), nn.Linear(3, 2), nn.Linear(1, 1)

    def forward(self, x):
        features = self.trunk(x).tanh()
        return self.head(features), features, features.argmax(1), features[:, 0]


def test_training_and_evaluating(like_eager, trainer):
    def script(compile):
        job = trainer(nn.BatchNorm1d(6), nn.Dropout(0.3), optimizer=torch.optim.SGD)
        original = job.model
        job.model = compile(original)
        for _ in range(2):
            job.model.train()
            yield from job.run(job.train)
            job.model.eval()
            with torch.no_grad():
                yield from job.run(job.loss, 2)
            with torch.inference_mode():
                yield from job.run(job.loss, 2)
            yield original

    (model,) = like_eager(script, deferred=True)
    assert model.explain().replays == 3  # of the four calls in inference mode


def test_two_calls_before_one_backward_with_input_gradients(like_eager):
    def script(compile):
        model = compile(Heads())
        for _ in range(CALLS):
            a, b = (torch.randn(5, 4, requires_grad=True) for _ in range(2))
            first, second = model(a), model(b)
            (first[0].sum() + (first[1] * second[1]).sum() + second[3].sum()).backward()
            yield first, second, a.grad, b.grad, model

    like_eager(script, deferred=True)


def test_one_result_gets_the_gradient_that_flows_through_it(like_eager):
    def script(compile):
        model = compile(Heads())
        for _ in range(CALLS):
            scores, features, *_ = model(torch.randn(5, 4))
            yield torch.autograd.grad(scores.sum(), features, retain_graph=True)
            features.retain_grad()
            scores.square().sum().backward()
            yield features.grad, model

    like_eager(script, deferred=True)


def test_retain_graph_and_a_freed_tape(like_eager):
    def script(compile):
        model = compile(Heads())
        for _ in range(CALLS):
            scores = model(torch.randn(5, 4))[0]
            scores.backward(torch.randn(2, 5).mT, retain_graph=True)
            scores.backward(torch.randn(5, 2).neg_view())
            with pytest.raises(RuntimeError, match="second time"):
                scores.sum().backward()
            yield model

    like_eager(script, deferred=True)


def test_double_backward(like_eager):
    def script(compile):
        model = compile(Heads())
        for _ in range(CALLS):
            x = torch.randn(5, 4, requires_grad=True)
            (slope,) = torch.autograd.grad(model(x)[0].square().sum(), x, create_graph=True)
            slope.square().sum().backward()
            yield slope, x.grad, model

    like_eager(script, deferred=True)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.usefixtures("fused")
def test_a_write_between_the_passes_is_an_error(create_graph):
    model = torch.compile(nn.Sequential(nn.Linear(2, 2), nn.Tanh()))
    x = torch.ones(2, requires_grad=True)
    for _ in range(CALLS):
        model(x).sum().backward()
    total = model(x).sum()
    with torch.no_grad():
        model[0].weight.add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        torch.autograd.grad(total, x, create_graph=create_graph)


def test_a_result_can_be_written_to(like_eager):
    def script(compile):
        model = compile(nn.Linear(4, 3))
        for _ in range(CALLS):
            model(torch.randn(5, 4)).relu_().sum().backward()
            yield model

    like_eager(script, deferred=True)


def test_a_recurrence_through_its_own_results(like_eager):
    def script(compile):
        cell = compile(nn.LSTMCell(2, 3))
        for _ in range(4):
            state = None
            for x in torch.randn(4, 5, 2):
                state = cell(x, state)
            state[0].sum().backward()
            yield state, cell

    like_eager(script, deferred=True)


def test_as_a_submodule_and_inside_a_compiled_step(like_eager, trainer):
    def script(compile):
        job = trainer()
        job.model[0] = compile(job.model[0])
        yield from job.run(job.train)
        yield from job.run(compile(job.train))

    like_eager(script, deferred=True)


def test_it_acts_as_the_module():
    original = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
    model, x = torch.compile(original), torch.ones(2)
    assert isinstance(model, nn.Sequential)
    assert list(model.state_dict()) == list(original.state_dict())
    assert repr(model) == repr(original)
    assert model.eval() is model
    assert not original.training
    assert torch.equal(model[:1](x), original[0](x))
    assert torch.compile(model)._orig_mod is original
    expected = original(x)
    copies = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    model.load_state_dict({k: v * 0 for k, v in model.state_dict().items()})
    for _ in range(2):
        with torch.no_grad():
            assert model(x).tolist() == [0, 0]
            assert all(torch.allclose(other(x), expected) for other in copies)
    assert all(other.explain().replays for other in copies)
    assert model.double()(x.double()).dtype is torch.float64


def _noise(ctx, grad):
    return grad * torch.randn(3)


def _reentrant(ctx, grad):
    with torch.enable_grad():
        (ctx.weight * 2).sum().backward()
    return grad


@pytest.mark.parametrize("rule", [_noise, _reentrant])
def test_a_backward_pass_with_effects_has_them_once(like_eager, rule):
    def script(compile):
        weight = torch.ones(3, requires_grad=True)

        class Custom(torch.autograd.Function):
            backward = staticmethod(rule)

            @staticmethod
            def forward(ctx, x):
                ctx.weight = weight
                return x * 2

        function = compile(lambda: Custom.apply(weight))
        for _ in range(CALLS):
            function().sum().backward()
            yield weight.grad

    like_eager(script, deferred=True)


@pytest.mark.parametrize(
    "middle",
    [
        lambda: nn.Dropout(0.3),
        lambda: nn.BatchNorm1d(6),
        lambda: nn.utils.spectral_norm(nn.Linear(6, 6)),
        lambda: nn.utils.weight_norm(nn.Linear(6, 6)),
    ],
)
def test_double_backward_through_a_pass_with_effects(like_eager, trainer, middle):
    def script(compile):
        model = compile(trainer(middle()).model)
        for _ in range(CALLS):
            x, other = (torch.randn(5, 4, requires_grad=True) for _ in range(2))
            first, second = model(x), model(other)
            (slope,) = torch.autograd.grad(first.square().sum(), x, create_graph=True)
            (slope.square().sum() + second.sum()).backward()
            yield slope, x.grad, model, torch.rand(2)

    like_eager(script, deferred=True)


@pytest.mark.usefixtures("fused")
def test_a_backward_pass_sets_its_flag_when_it_runs():
    state = {"reached": False}

    def hook(grad):
        state["reached"] = True

    class Tells(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: hook(grad) or grad * 2)

    function = torch.compile(lambda x: Tells.apply(x).sum())
    for _ in range(CALLS):
        state["reached"] = False
        total = function(torch.ones(2, requires_grad=True))
        assert not state["reached"]
        total.backward()
        assert state["reached"]


@pytest.mark.usefixtures("never_deferred")
def test_reset_forgets_variants_and_refusals():
    model, x = torch.compile(nn.Linear(2, 2)), torch.ones(2)
    reads = torch.compile(lambda x: x.sum().item())
    for _ in range(2):
        with pytest.warns(torch.compiler.CompileWarning):
            reads(x)
        with torch.no_grad():
            for _ in range(3):
                model(x)
        result = model(x)
        assert model.explain().replays == 2
        torch.compiler.reset()
        assert "not called yet" in model.explain()
        result.sum().backward()
    assert model.bias.grad.tolist() == [2, 2]
