"""Threads that train at once get what each would get alone."""

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autobit as torch
from autobit.dispatch import OPS
from autobit.utils.checkpoint import checkpoint

from .training_jobs import MODES, Complex, FunctionsAndViews, Hooks, Job, Wide

PATIENCE = 120  # seconds; only a deadlock takes so long


@pytest.fixture(autouse=True)
def switch_often():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def together(*functions):
    start = threading.Barrier(len(functions))

    def run(function):
        start.wait(PATIENCE)
        return function()

    with ThreadPoolExecutor(len(functions)) as threads:
        return list(threads.map(run, functions, timeout=PATIENCE))


def in_another_thread(function):
    return together(function)[0]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.slow
def test_separate_models(mode):
    kinds = [Job, Complex, FunctionsAndViews, Hooks, Wide, Wide]
    jobs = [kind(mode, seed) for seed, kind in enumerate(kinds)]
    actual = together(*[lambda job=job: job.run(8) for job in jobs])
    for seed, kind in enumerate(kinds):
        np.testing.assert_allclose(actual[seed], kind("eager", seed).run(8), 1e-4, 1e-5)
    assert mode != "whole step" or all(job.compiled.explain().replays for job in jobs)
    assert gc.isenabled()


def test_each_thread_has_its_own_grad_mode():
    model, x = torch.compile(Job().model), torch.ones(3, 4)

    def kinds_of_result(block):
        with block():
            return {(y.requires_grad, y.is_inference()) for y in (model(x) * 2 for _ in range(50))}

    blocks = torch.no_grad, torch.enable_grad, torch.inference_mode
    found = together(*[lambda block=block: kinds_of_result(block) for block in blocks])
    assert found == [{(False, False)}, {(True, False)}, {(False, True)}]


def test_one_compiled_step_for_several_models():
    step = torch.compile(lambda job, x: job.train(x), fullgraph=True)

    def train(seed):
        job = Job(seed=seed)
        for _ in range(30):
            step(job, job.x)
        return job.weights()

    for seed, actual in enumerate(together(*[lambda n=n: train(n) for n in range(4)])):
        np.testing.assert_allclose(actual, Job(seed=seed).run(30), 1e-4, 1e-5)
    assert step.explain().replays >= 28


def test_one_variant_for_all_threads():
    function = torch.compile(lambda x: (x * x).sin().sum(0) + x[0], fullgraph=True)

    def check(seed):
        x = np.random.default_rng(seed).standard_normal((300, 301))
        expected = np.sin(x * x).sum(0) + x[0]
        for _ in range(30):
            np.testing.assert_allclose(function(torch.from_numpy(x)).numpy(), expected, 1e-9)

    together(*[lambda n=n: check(n) for n in range(4)])
    assert function.explain().replays


def test_shared_weights_get_the_sum_of_all_gradients():
    weight = torch.zeros(5000, requires_grad=True)
    forward = torch.compile(lambda x: (weight * x).sum())
    together(*[lambda: [forward(torch.ones(5000)).backward() for _ in range(50)]] * 4)
    assert set(weight.grad.tolist()) == {200}


@pytest.fixture
def during_sin(monkeypatch):
    """Have the next `sin` wait for a function that another thread runs."""
    pending, execute = [], OPS["sin"].execute

    def wait_and_execute(operands, params):
        if pending:
            in_another_thread(pending.pop())
        return execute(operands, params)

    monkeypatch.setattr(OPS["sin"], "execute", wait_and_execute)
    # The shortcut for one operand would go round `execute`.
    monkeypatch.setattr(OPS["sin"], "single", OPS["sin"])
    yield pending.append
    assert not pending


def test_what_others_do_during_a_capture_is_no_part_of_it(during_sin):
    function = torch.compile(lambda x: x.sin() * 2, fullgraph=True)

    def interfere():
        np.random.rand()
        for size in 2, 3, 3:
            assert function(torch.ones(size)).tolist() == pytest.approx([2 * np.sin(1)] * size)
        assert Job().run(1).size
        assert not (torch.compiler.is_compiling() or gc.isenabled())

    during_sin(interfere)
    for value in 3, 4:
        assert function(torch.full((2,), float(value)))[0].item() == pytest.approx(
            2 * np.sin(value)
        )
    report = function.explain()
    assert (report.ops_recorded, report.replays, gc.isenabled()) == (2, 1, True)


def test_a_checkpoint_keeps_its_mask_while_another_thread_draws(during_sin):
    x = torch.ones(100, requires_grad=True)
    during_sin(lambda: torch.rand(7))
    y = checkpoint(lambda x: x.sin() * torch.rand(100), x)
    during_sin(lambda: torch.rand(11))
    y.sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), y.detach().numpy() / np.tan(1), 1e-5)


@pytest.mark.parametrize(("before", "after"), [(None, 3.0), (3.0, None), (3.0, 5.0)])
def test_a_grad_that_others_set_during_a_capture_is_not_replayed(during_sin, before, after):
    weight, x = torch.zeros(2, requires_grad=True), torch.ones(2)
    forward = torch.compile(lambda x: (weight * x).sin().sum().detach(), fullgraph=True)

    def set_grad(value):
        weight.grad = value and torch.full((2,), value)

    set_grad(before)
    during_sin(lambda: set_grad(after))
    forward(x)
    for _ in range(3):
        set_grad(before)
        forward(x)
        weight.sum().backward()
        assert weight.grad.tolist() == [(before or 0) + 1] * 2
    assert forward.explain().replays
