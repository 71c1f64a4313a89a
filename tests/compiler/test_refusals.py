"""What cannot be replayed is deferred, or else warns once with the line and a remedy."""

import collections
import gc
import itertools
import random
import sys
import time
import types
import warnings

import numpy as np
import pytest

import autobit as torch
from autobit.compiler import CompileWarning
from autobit.compiler.compiled import RECOMPILE_LIMIT
from autobit.core import modes

# Each is line 3 of a function of `x`, in which `y` is the result.
KNOWN_AT_ONCE = {
    "item": "y = y * x.sum().item()",
    "branch": "y = y if x.sum() > 0 else -y",
    "mask": "y = y[y > 0].sum()",
    "numpy": "y = torch.tensor(x.numpy() * 2)",
    "print": "print('step')",
    "write": "sys.stdout.write('step')",
    "time": "y = y + 0 * time.time()",
    "random": "y = y * random.random()",
    "np_random": "y = y * np.random.rand()",
    "np_random_module": "y = y * npr.rand()",
    "np_random_method": "y = y * rand()",
    "np_random_function": "y = y * sample()",
    "np_random_import": "import numpy.random as r; y = y * r.rand()",
    "np_generator": "y = y * rng.random()",
    "seed": "torch.manual_seed(3)",
    "new_generator": "y = torch.randn(3, generator=torch.Generator())",
    "append": "log.append(y)",
    "counter": "state.count += 1",
    "dict_counter": "counts['calls'] += 1",
    "iterator": "y = y * next(numbers)",
    "rebinding": "state.total = y = state.total + y",
    "rebinding_data": "state.total.data = y = state.total + y",
    "disabled": "y = torch.compiler.disable(torch.sin)(y)",
    "offset": "y = y + x.storage_offset()",
    "shared_array": "y = torch.from_numpy(np.ones(3))",
    "outer_history": "(outer * y).sum().backward(retain_graph=True)",
    "scheduled_rate": "scheduler.step(); y = y * scheduler.get_last_lr()[0]",
    "scheduled_group": "scheduler.step(); y = y * optimizer.param_groups[0]['lr']",
}
KNOWN_LATER = {
    "growing_dict": "counts[len(counts)] = 0",
    "window": "window.append(y)",
    "doubling": "state.size *= 2",
}


def _scope(line):
    np.random.seed(0)
    random.seed(0)
    weight = torch.ones(3, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=1.0)
    scope = {
        **{module.__name__: module for module in (random, sys, time)},
        **{"torch": torch, "np": np, "rng": np.random.default_rng(0), "numbers": itertools.count()},
        **{"npr": np.random, "rand": np.random.rand, "sample": np.random.sample},
        **{"log": [], "counts": {"calls": 0}, "window": collections.deque(maxlen=2)},
        **{"weight": weight, "outer": weight * 2, "optimizer": optimizer},
        "state": types.SimpleNamespace(count=0, size=4, total=torch.zeros(3)),
        "scheduler": torch.optim.lr_scheduler.StepLR(optimizer, 3),
    }
    exec(compile(f"def f(x):\n y = x * 2\n {line}\n return y", "<cell>", "exec"), scope)
    return scope


def _script(name, capsys):
    def script(compile):
        scope = _scope((KNOWN_AT_ONCE | KNOWN_LATER)[name])
        function = compile(scope["f"])
        for _ in range(RECOMPILE_LIMIT + 4):
            yield function(torch.randn(3)), capsys.readouterr().out
        yield scope["log"], scope["counts"], vars(scope["state"]), scope["weight"].grad

    return script


# Seeding restarts the stream.
@pytest.mark.parametrize("name", [x for x in KNOWN_AT_ONCE | KNOWN_LATER if x != "seed"])
def test_it_is_deferred_without_a_warning(like_eager, capsys, name):
    (function,) = like_eager(_script(name, capsys), replayed=False, deferred=True)
    assert "at <cell>:3; " in function.explain()


@pytest.mark.parametrize("name", KNOWN_AT_ONCE | KNOWN_LATER)
@pytest.mark.usefixtures("never_deferred")
def test_without_the_stream_it_runs_eagerly_with_one_warning(like_eager, capsys, name):
    with pytest.warns(CompileWarning, match=r"at <cell>:3; \w+") as caught:
        (function,) = like_eager(_script(name, capsys), replayed=False)
    assert [(x.filename, x.lineno) for x in caught] == [("<cell>", 3)]
    assert "runs eagerly, since AUTOBIT_DEFER is never" in function.explain()


@pytest.mark.parametrize("line", KNOWN_AT_ONCE.values(), ids=KNOWN_AT_ONCE)
def test_fullgraph_raises_on_the_first_call_and_again(line):
    function = torch.compile(_scope(line)["f"], fullgraph=True)
    for _ in range(2):
        with pytest.raises(RuntimeError, match="at <cell>:3; "):
            function(torch.randn(3))


def test_fullgraph_raises_although_the_first_step_is_a_set_up(trainer):
    job = trainer()
    step = torch.compile(lambda x, y: types.SimpleNamespace(loss=job.train(x, y)), fullgraph=True)
    with pytest.raises(RuntimeError, match="returns a SimpleNamespace"):
        step(*job.batch())


def _appends(x, items):
    items.append(x)


def _labels(x, items):
    x.label = 1


def _reshapes(x, items):
    x.unsqueeze_(0)


def _hooks(x, items):
    x.requires_grad_().register_hook(torch.neg)


def _catches(x, items):
    try:
        return x[torch.tensor([5])]
    except IndexError:
        return x


@pytest.mark.parametrize("function", [_appends, _labels, _reshapes, _hooks, _catches])
def test_other_things_that_a_replay_would_leave_out(function):
    with pytest.raises(RuntimeError, match=r"compile: .*test_refusals\.py"):
        torch.compile(function, fullgraph=True)(torch.ones(3), [])


def test_code_can_leave_out_what_cannot_be_replayed(capsys):
    def function(x):
        if not torch.compiler.is_compiling():
            print(x.item())
        return x * 2

    compiled = torch.compile(function, fullgraph=True)
    assert [f(torch.ones(())).item() for f in (compiled, compiled, function)] == [2] * 3
    assert capsys.readouterr().out == "1.0\n"


@pytest.mark.usefixtures("never_deferred")
def test_a_refusal_ends_with_the_flag_that_caused_it(capsys):
    @torch.compile
    def function(x):
        if verbose:
            print("called")
        return x * 2

    with pytest.warns(CompileWarning, match="`print`"):
        for verbose in (True, True, False, False, True):  # noqa: B007
            function(torch.ones(2))
    assert capsys.readouterr().out.split() == ["called"] * 3
    assert function.explain().replays == 1


@pytest.mark.parametrize(
    ("changing", "culprit"),
    [("size", "shape.* of argument `x`"), ("k", "value of argument `k`"), ("state", "`state.k`")],
)
@pytest.mark.usefixtures("never_deferred")
def test_the_limit_names_what_keeps_changing(changing, culprit):
    state = types.SimpleNamespace(k=1)
    function = torch.compile(lambda x, k: x.sum() * k * state.k)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for n in range(1, RECOMPILE_LIMIT + 5):
            size, k, state.k = (n if changing == name else 1 for name in ("size", "k", "state"))
            assert function(torch.ones(size), k).item() == n
            assert len(caught) == (n > RECOMPILE_LIMIT)
    assert caught[0].filename == __file__
    with pytest.warns(CompileWarning, match=f"limit of {RECOMPILE_LIMIT}: .*{culprit} keeps"):
        warnings.warn(caught[0].message, stacklevel=1)


def test_captures_that_repay_themselves_do_not_count():
    function = torch.compile(lambda x: x + epoch, fullgraph=True)
    for epoch in range(40):
        for _ in range(33):
            assert function(torch.zeros(())).item() == epoch


def test_set_ups_that_lead_to_replays_do_not_count():
    tables = {}

    @torch.compile(fullgraph=True)
    def function(x):
        if not tables:
            tables["scale"] = torch.full((), epoch)
        return x * tables["scale"]

    for epoch in range(RECOMPILE_LIMIT + 2):
        tables.clear()
        for _ in range(34):
            assert function(torch.ones(())).item() == epoch


@pytest.mark.usefixtures("never_deferred")
def test_a_rate_tensor_that_the_step_writes_to(like_eager):
    def script(compile):
        weight, lr = torch.ones(2, requires_grad=True), torch.tensor(1.0)
        optimizer = torch.optim.SGD([weight], lr=lr)

        @compile
        def step():
            lr.mul_(0.5)
            weight.grad = torch.ones(2)
            optimizer.step()

        for _ in range(4):
            yield step(), weight

    with pytest.warns(CompileWarning, match="option of an optimizer"):
        like_eager(script, replayed=False)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt, None])
def test_an_exception_during_capture_leaves_everything_restored(error):
    def profile(frame, event, argument):
        pass

    @torch.compile(fullgraph=True)
    def function(x):
        with torch.no_grad():
            if fails and error:
                raise error
            if fails:
                print()
            return x * 2

    fails = True
    sys.setprofile(profile)
    try:
        with pytest.raises(error or RuntimeError):
            function(torch.ones(2))
        assert sys.getprofile() is profile
    finally:
        sys.setprofile(None)
    assert torch.is_grad_enabled()
    assert gc.isenabled()
    assert not modes.current.interceptors
    assert not modes.intercepted
    fails = False
    assert [function(torch.ones(())).item() for _ in range(2)] == [2, 2]
    assert function.explain().replays == 1
