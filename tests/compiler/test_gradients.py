"""The tape that a compiled function leaves behaves as the one that eager mode does."""

import collections
import functools
import math
import random
import weakref

import numpy as np
import pytest

import autobit as torch
from autobit import nn
from autobit.autograd import Function, grad
from autobit.core.modes import current
from autobit.utils.checkpoint import checkpoint

pytestmark = pytest.mark.usefixtures("always_deferred")


class Clip(Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, g: g.clamp(-1, 1))


class Fork(Function):
    forward = staticmethod(lambda ctx, x: (x.clone(), x.clone()))
    backward = staticmethod(lambda ctx, g, h: torch.maximum(g, h))


class Exp(Function):
    @staticmethod
    def forward(ctx, x):
        result = x.exp()
        ctx.save_for_backward(result)
        ctx.notes = {"positive": [x > 0]}
        return result

    @staticmethod
    def backward(ctx, g):
        return g * ctx.saved_tensors[0] * ctx.notes["positive"][0]


def _hooked(register, hook):
    layer = nn.Softshrink(0.0)
    getattr(layer, register)(hook)
    return layer


def _clipping_op():
    return torch.library.register_op(
        lambda x: x.copy(), name="clips", backward=lambda grad: grad.clamp(-1, 1)
    )


CLIPPERS = {
    "function": lambda: Clip.apply,
    "op": _clipping_op,
    "hook": lambda: _hooked("register_full_backward_hook", lambda m, g, _: (g[0].clamp(-1, 1),)),
    "pre_hook": lambda: _hooked(
        "register_full_backward_pre_hook", lambda m, g: (g[0].clamp(-1, 1),)
    ),
}


@pytest.mark.parametrize("make", CLIPPERS.values(), ids=CLIPPERS)
def test_heads_share_a_trunk_that_clips_their_sum(make):
    trunk, fused_before = make(), current.pulse.ops_fused

    @torch.compile(fullgraph=True)
    def model(x):
        hidden = trunk(x)
        return hidden * 5, hidden * -2

    for _ in range(5):
        x = torch.ones(1, requires_grad=True)
        sum(model(x)).backward()
        assert x.grad.item() == 1
    assert current.pulse.ops_fused > fused_before or make is _clipping_op  # which runs at once


@pytest.mark.usefixtures("fused")
def test_a_function_gets_the_gradients_of_its_results_together():
    function = torch.compile(lambda x: Fork.apply(x), fullgraph=True)
    for _ in range(3):
        x = torch.ones(1, requires_grad=True)
        first, second = function(x)
        assert grad(first * 2 + second * 3, x)[0].item() == 3


@pytest.mark.usefixtures("fused")
def test_a_backward_sees_the_state_as_it_is_when_it_runs():
    class Scaled(Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, g: g * strength)

    function = torch.compile(lambda x: Scaled.apply(x.sin()), fullgraph=True)
    for n in range(4):
        x, strength = torch.zeros((), requires_grad=True), None
        y = function(x)
        strength = n
        assert grad(y, x)[0].item() == n


@pytest.mark.usefixtures("fused")
def test_many_results_of_one_chain():
    @torch.compile(fullgraph=True)
    def unrolled(h):
        outputs = []
        for _ in range(30):
            h = h.sin()
            outputs.append(h * 2)
        return outputs

    h, slope, expected = 1.0, 1.0, 0.0
    for _ in range(30):
        h, slope = math.sin(h), slope * math.cos(h)
        expected += 2 * slope
    for _ in range(4):
        x = torch.ones((), requires_grad=True)
        assert grad(sum(unrolled(x)), x)[0].item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.usefixtures("fused")
def test_nested_functions_under_create_graph():
    inner = torch.compile(lambda x: x.sin())
    outer = torch.compile(lambda x: inner(x) + 2 * x)
    for _ in range(4):
        x = torch.tensor(0.5, requires_grad=True)
        (first,) = grad(outer(x), x, create_graph=True)
        assert first.item() == pytest.approx(math.cos(0.5) + 2)
        assert grad(first, x)[0].item() == pytest.approx(-math.sin(0.5))


@pytest.mark.parametrize("change", ["refilled", "rebound", "filled", "numpy"])
@pytest.mark.usefixtures("fused")
def test_create_graph_sees_the_arguments_as_they_were(change):
    function = torch.compile(lambda batch: batch["x"] * (batch["w"] * 2), fullgraph=True)
    for _ in range(3):
        memory = np.array(3.0)
        x, w = torch.tensor(0.5, requires_grad=True), torch.from_numpy(memory)
        y = function(batch := {"x": x, "w": w})
        if change == "refilled":
            batch.update(x=y, w=w + 1)
        elif change == "rebound":
            w.data = w + 1
        elif change == "filled":
            w.data.fill_(7)
        else:
            memory[()] = 7
        assert grad(y, x, create_graph=True)[0].item() == 6


@pytest.mark.usefixtures("fused")
def test_batched_gradients_are_off_the_tape():
    function = torch.compile(lambda x: x.sin(), fullgraph=True)
    for _ in range(3):
        x = torch.tensor([0.0, 1.0], requires_grad=True)
        (rows,) = grad(function(x), x, torch.eye(2), is_grads_batched=True)
        for jacobian in rows, torch.func.jacrev(function)(x.detach()):
            np.testing.assert_allclose(jacobian.numpy(), np.diag(np.cos([0, 1])), 1e-6)


@pytest.mark.usefixtures("fused")
def test_checkpoint_around_a_function_that_draws():
    function = torch.compile(lambda x: nn.functional.dropout(x * x, 0.5), fullgraph=True)
    for _ in range(4):
        x = torch.ones(200, requires_grad=True)
        function(x)
        y = checkpoint(function, x)
        assert grad(y.sum(), x)[0].tolist() == (2 * y).tolist()


@pytest.mark.usefixtures("fused")
def test_hooks_on_saved_tensors_apply():
    function = torch.compile(lambda a, b: a * b, fullgraph=True)
    a, b = torch.ones((), requires_grad=True), torch.tensor(1.25)
    for _ in range(3):
        assert grad(function(a, b), a)[0].item() == 1.25
        with torch.autograd.graph.saved_tensors_hooks(torch.round, lambda x: x):
            assert grad(function(a, b), a)[0].item() == 1


def _views(x, state):
    y = x * 2
    return y[:2], y[1:], y


VIEWS = {
    "with_base": _views,
    "without_base": lambda x, state: _views(x, state)[:2],
    "of_argument": lambda x, state: (x[:2], x[1:]),
    "of_detached": lambda x, state: (x.detach()[:2], x[1:]),
    "detached_twin": lambda x, state: ((y := x * 2)[:2], y.detach()),
    "of_detached_state": lambda x, state: ((y := state.detach())[:2], y[1:], x * 1),
}


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("body", VIEWS.values(), ids=VIEWS)
def test_a_recorded_write_to_one_result_reaches_the_others(like_eager, body, requires_grad):
    def script(compile):
        state = torch.ones(3)
        function = compile(lambda x: body(x, state))
        for _ in range(3):
            x, w = torch.randn(3, requires_grad=requires_grad), torch.randn(2, requires_grad=True)
            first, *others = function(x.clone())
            first.mul_(w)
            (w.sum() + sum(y.sum() for y in others)).backward()
            yield first, others, x.grad, w.grad

    like_eager(script, deferred=requires_grad)


def test_a_view_that_was_made_without_recording_stays_closed_to_writes():
    zeroes = torch.compile(lambda x: x.zero_())
    cuts = torch.compile(torch.no_grad()(lambda x: x[:2]))
    for _ in range(3):
        zeroes(torch.ones(2))
        view = cuts(torch.ones(3, requires_grad=True) * 1)
    with pytest.raises(RuntimeError, match="no_grad mode"):
        zeroes(view)


def test_a_gradient_of_the_second_order_passes_the_results(like_eager):
    def script(compile):
        function = compile(lambda x: ((x * 2).tanh(), (x * 3).max(0).values, Exp.apply(x)))
        for _ in range(3):
            x = torch.randn(3, requires_grad=True)
            results = function(x)
            (slope,) = grad(sum(y.sum() for y in results), x, create_graph=True)
            yield grad(slope.square().sum(), (x, *results), allow_unused=True)

    like_eager(script, deferred=True)


@pytest.mark.parametrize("inner", [torch.sin, Clip.apply])
def test_vmap_inside(like_eager, inner):
    def script(compile):
        w = torch.randn(3, requires_grad=True)
        function = compile(torch.vmap(lambda x: ((h := inner(x * w)).sum(), h[1:].exp())))
        single = compile(torch.vmap(lambda x: (inner(x * w)[1:] ** 2).sum()))
        for create_graph in False, False, True, False, True:
            x = torch.randn(4, 3, requires_grad=True)
            total = sum(y.sum() for y in (*function(x), single(x)))
            yield (slopes := grad(total, (x, w), create_graph=create_graph))
            if create_graph:
                yield grad(slopes[1].square().sum(), (x, w))

    # The stream leaves `vmap` alone.
    assert all("is deferred" in x.explain() for x in like_eager(script, replayed=False))


@pytest.mark.usefixtures("fused")
def test_each_context_has_its_own_iterator():
    class Counts(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.factors = iter([2, 3])
            return x.clone()

        backward = staticmethod(lambda ctx, g: g * next(ctx.factors))

    function, x = torch.compile(lambda x: Counts.apply(x)), torch.ones((), requires_grad=True)
    assert [grad(function(x), x)[0].item() for _ in range(3)] == [2, 2, 2]


@pytest.mark.usefixtures("fused")
def test_a_saved_tensor_keeps_a_history_that_is_no_parent():
    target = torch.tensor([0])
    loss = torch.compile(lambda x: nn.functional.cross_entropy(x, target), fullgraph=True)
    for _ in range(3):
        hessian = torch.autograd.functional.hessian(loss, torch.zeros(1, 2))
        assert hessian.flatten().tolist() == pytest.approx([0.25, -0.25, -0.25, 0.25])


@pytest.mark.usefixtures("fused")
def test_arguments_that_had_one_base_at_first():
    function = torch.compile(lambda q, k: (q.t(), k * 2), fullgraph=True)
    for together in True, False, True:
        x = torch.randn(2, 4, requires_grad=True)
        q, k = (x * 1).chunk(2, 1) if together else ((x * 1)[:, :2], (x * 1)[:, 2:])
        function(q, k)[0].mul_(10)
        assert grad(q.sum(), x)[0].tolist() == [[10, 10, 0, 0]] * 2


def test_a_pass_uses_and_frees_only_what_its_gradients_need():
    function = torch.compile(lambda a, b: (a.sin() + b * b).sum(), fullgraph=True)
    for _ in range(3):
        a, b = (torch.zeros(1, requires_grad=True) for _ in range(2))
        total = function(a, b)
        with torch.no_grad():
            b.add_(1)
        assert grad(total, a)[0].item() == 1
        with pytest.raises(RuntimeError, match="inplace"):
            grad(total, b)


def _keeping(note):
    """A product whose backward finds its factor in what `note` makes of it."""

    class Keeps(Function):
        @staticmethod
        def forward(ctx, x, w, box):
            ctx.factor = note(w, box)
            return x * w

        backward = staticmethod(lambda ctx, g: (g * ctx.factor(), None, None))

    return Keeps.apply


def _local_class(w, box):
    class Holder:
        factor = w * 1

    return lambda: Holder.factor


def _inner_graph(w, box):
    with torch.enable_grad():
        leaf = torch.ones(()).requires_grad_()
        y = leaf * w
    return lambda: grad(y, leaf)[0]


NOTES = {
    "bound_method": lambda w, box: functools.partial({"w": w * 1}.get, "w"),
    "weak_reference": lambda w, box: weakref.ref(w),
    "containers": lambda w, box: collections.deque([{w}], 1).pop().pop,
    "module": lambda w, box: functools.partial(nn.Identity(), w),
    "inner_graph": _inner_graph,
    "local_class": _local_class,
    "shared_dict": lambda w, box: lambda: w * box["k"],
}


@pytest.mark.parametrize("note", NOTES.values(), ids=NOTES)
@pytest.mark.usefixtures("fused")
def test_what_a_context_holds_is_this_calls(note):
    apply = _keeping(note)
    function = torch.compile(lambda x, w, box: apply(x, w, box))
    for n in range(4):
        x, w, box = torch.ones((), requires_grad=True), torch.tensor(n + 2.0), {"k": 0}
        y = function(x, w, box)
        box["k"] = 1
        assert grad(y, x)[0].item() == n + 2


def _written(a, b):
    result = a.clone()
    result[1:] *= b[:-1]
    return result


STEPS = [
    lambda a, b: a * b,
    lambda a, b: a + b.flip(0),
    lambda a, b: a.tanh(),
    lambda a, b: Clip.apply(a * 3),
    lambda a, b: Exp.apply(a.sin()),
    lambda a, b: a.detach() * b,
    lambda a, b: Fork.apply(a),
    lambda a, b: torch.stack([a, b * 2]).unbind(),
    lambda a, b: a.sort().values,
    lambda a, b: nn.functional.layer_norm(a, (4,), b, eps=1.0),
    lambda a, b: a.view(2, 2).T.reshape(4),
    lambda a, b: a[:],
    _written,
]


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.slow
def test_random_graphs_with_some_results_used(like_eager, seed):
    def script(compile):
        draw, weight = random.Random(seed), torch.randn(4).double().requires_grad_()
        plan = [(draw.choice(STEPS), draw.random(), draw.random()) for _ in range(9)]
        picks = [-1, *draw.sample(range(-9, -1), 3)]

        @compile
        def function(x):
            values = [x, weight]
            for step, a, b in plan:
                made = step(values[int(a**0.5 * len(values))], values[int(b * len(values))])
                values += made if isinstance(made, tuple) else [made]
            return [values[n] * 1 if values[n].is_leaf else values[n] for n in picks]

        for call in range(6):
            x = torch.randn(4).double().requires_grad_()
            results = [y for y in function(x) if y.requires_grad]
            used = draw.sample(results, draw.randint(1, len(results)))
            total = sum((y * torch.randn(4)).sum() for y in used)
            targets = draw.choice([[x], [x, weight, *results]])
            slopes = grad(total, targets, create_graph=call % 2 == 1, allow_unused=True)
            yield results, slopes
            if recorded := [y.square().sum() for y in slopes if y is not None and y.requires_grad]:
                yield grad(sum(recorded), targets, allow_unused=True)

    like_eager(script, deferred=True)
