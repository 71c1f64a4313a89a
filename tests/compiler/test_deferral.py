"""When a compiled function goes to the stream, what that costs, and when it warns."""

import types
from concurrent.futures import ThreadPoolExecutor

import pytest

import autobit as torch
from autobit import nn
from autobit.compiler import CompileWarning, compiled
from autobit.compiler.deferral import CALLS_TO_JUDGE, MOST_MISSES
from autobit.core import deferring
from autobit.core.modes import current


@pytest.fixture(autouse=True)
def _as_users_have_it(defer):
    defer("auto")


@pytest.fixture
def count(monkeypatch):
    """A list that grows by one at each call of this name in `compiled.py`."""

    def start(name):
        calls, original = [], getattr(compiled, name)
        monkeypatch.setattr(compiled, name, lambda *a, **k: calls.append(1) or original(*a, **k))
        return calls

    return start


@pytest.mark.parametrize("whole_step", [True, False])
def test_a_loop_runs_fused_soon_and_is_seldom_looked_at(trainer, count, whole_step):
    job, looks, before = trainer(), count("key_of"), current.pulse.ops_fused

    def step(x, y):
        return job.train(x, y).item()

    if whole_step:
        step = function = torch.compile(step)
    else:
        job.model = function = torch.compile(job.model, fullgraph=True)
    for n in range(CALLS_TO_JUDGE + 20):
        step(*job.batch())
        assert n < 40 or current.pulse.ops_fused > before
    assert len(looks) <= 10
    report = function.explain()
    assert "is deferred" in report
    assert ("hands a tensor's values to Python" if whole_step else "stays on the tape") in report
    assert (report.replays, report.kernels, report.not_lowered) == (0, 0, {})


def test_it_warns_once_if_it_gains_nothing():
    function = torch.compile(lambda x: (x * 2).sum().item())
    sizes = iter(range(1, 10_000))
    for _, size in zip(range(CALLS_TO_JUDGE - 1), sizes):
        assert function(torch.ones(size)) == 2 * size
    with pytest.warns(CompileWarning, match="values to Python.*runs eagerly") as caught:
        for _, size in zip(range(2 * CALLS_TO_JUDGE), sizes):
            function(torch.ones(size))
    assert [x.filename for x in caught] == [__file__]
    assert "runs eagerly" in function.explain()


@pytest.mark.slow
def test_many_calls_in_one_step_are_not_judged_before_the_step_has_recurred():
    weight, before = torch.ones(2, requires_grad=True), current.pulse.ops_fused
    cell = torch.compile(torch.compiler.disable(lambda h: (h * weight).tanh()))
    for _ in range(40):
        h = torch.ones(2)
        for _ in range(20):
            h = cell(h)
        h.sum().backward()
    assert current.pulse.ops_fused > before


def _deterministically(function, x):
    torch.use_deterministic_algorithms(True)
    try:
        return function(x)
    finally:
        torch.use_deterministic_algorithms(False)


def _in_a_thread(function, x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, x).result()


@pytest.mark.parametrize("call", [_deterministically, _in_a_thread])
def test_it_warns_at_once_where_nothing_is_deferred_but_not_for_a_tape(call):
    with pytest.warns(CompileWarning, match="values to Python"):
        assert call(torch.compile(lambda x: x.sum().item()), torch.ones(2)) == 2
    assert call(torch.compile(nn.Linear(2, 2), fullgraph=True), torch.ones(2)).requires_grad


@pytest.mark.parametrize("changing", ["argument `k`", "`state.k`"])
def test_a_changing_number_is_soon_given_up_and_replayed_once_it_settles(count, changing):
    state, captures = types.SimpleNamespace(k=1), count("Capture")
    function = torch.compile(lambda x, k: x * k * state.k)
    for n in range(150):
        value = min(n, 40) + 0.5
        k, state.k = (1, value) if "state" in changing else (value, 1)
        assert function(torch.ones(()), k).item() == value
        assert n > 15 or len(captures) <= MOST_MISSES
    assert f"{changing} keeps changing" in function.explain()
    assert function.explain().replays


def test_a_refused_function_is_seldom_captured_whatever_its_arguments(count):
    function, captures = torch.compile(lambda x, n: x.sum().item() + n), count("Capture")
    assert [function(torch.ones(2), n) for n in range(15)] == [*range(2, 17)]
    assert len(captures) == MOST_MISSES + 1


def test_a_module_of_many_shapes_never_reaches_the_limit_and_still_replays_without_a_tape(count):
    model, captures = torch.compile(nn.Linear(2, 2), fullgraph=True), count("Capture")
    for size in range(1, 100):
        model(torch.ones(size, 2)).sum().backward()
    assert model.bias.grad.tolist() == [4950, 4950]
    assert len(captures) < 10
    with torch.no_grad():
        for _ in range(3):
            model(torch.ones(1, 2))
    assert model.explain().replays == 2


@pytest.mark.usefixtures("fused")
def test_overlapping_arguments():
    function = torch.compile(lambda a, b: a.add_(1) * b)
    for start in 2, 2, *[1] * 8:
        whole = torch.arange(4.0)
        result = function(whole[:2], whole[start : start + 2])
        assert result.tolist() == ([2, 6] if start == 2 else [2, 4])
    assert "is deferred. compile: an argument overlaps" in function.explain()


@pytest.mark.usefixtures("always_deferred")
@pytest.mark.parametrize("call", [lambda function, x: function(x), _in_a_thread])
def test_a_replay_sees_the_deferred_writes_and_follows_the_deferred_reads(call):
    state, x = torch.zeros(2), torch.ones(2)
    doubles = torch.compile(lambda x: state.mul_(2) * x, fullgraph=True)
    expected = 0
    for n in range(6):
        state.add_(1)
        earlier = state * 1
        assert n < 2 or current.pulse.stream.trace.debt is not None
        result = call(doubles, x)
        expected = 2 * (expected + 1)
        assert (earlier.tolist(), result.tolist()) == ([expected / 2] * 2, [expected] * 2)
    assert doubles.explain().replays == 5


def test_the_stream_does_not_wake_inside_a_capture_or_a_replay():
    weight, seen = torch.ones(2, requires_grad=True), []
    optimizer = torch.optim.SGD([weight], 0.1)

    def rate(epoch):
        deferring.hurry()
        seen.append(current.pulse.stream)
        return 1.0

    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, rate)
    step = torch.compile(lambda: (optimizer.step(), scheduler.step()), fullgraph=True)
    deferring.restart()
    seen.clear()
    for _ in range(4):
        step()
    assert seen == [None] * 4
    assert step.explain().replays
