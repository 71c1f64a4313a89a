"""Memory stays flat over a long run, with the cycle collector off."""

import gc
import sys
import tracemalloc
import weakref

import pytest

import autobit as torch

from .training_jobs import JOBS, MODES, Convolutions, Job


class OneLayer(Job):
    def build(self):
        return torch.nn.Linear(4, 2, bias=False)

    def loss(self, x):
        return self.model(x).sin().sum()


@pytest.fixture(autouse=True)
def without_the_collector():
    gc.disable()
    yield
    gc.enable()


def settle():
    """The number of objects in cycles. Collecting also empties Python's stores of spare blocks."""
    sys._clear_internal_caches() if sys.version_info >= (3, 13) else sys._clear_type_cache()
    return gc.collect()


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "mode"), [(OneLayer, "eager"), (Convolutions, "whole step")])
def test_twenty_thousand_steps(kind, mode):
    job = kind(mode)
    job.run(1)  # it hands the weights to NumPy, which gives the step another form
    job.run(200)
    settle()
    before = sys.getallocatedblocks()
    job.run(20_000)
    assert settle() == 0
    assert sys.getallocatedblocks() - before < 200


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "stance"), [("eager", "force_eager"), *[(mode, "default") for mode in MODES]]
)
def test_no_kind_of_step_leaves_anything_behind(mode, stance):
    with torch.compiler.set_stance(stance):
        check_nothing_is_left([kind(mode) for kind in JOBS])


def check_nothing_is_left(jobs):
    def held_after(steps):
        for job in jobs:
            job.run(steps)
        return settle(), tracemalloc.get_traced_memory()[0]

    held_after(4)
    held_after(120)  # after the last capture and the last fusing, so that all plans exist
    tracemalloc.start()
    try:
        (_, before), (in_cycles, after) = held_after(3), held_after(20)
    finally:
        tracemalloc.stop()
    assert in_cycles == 0
    assert after - before < 20 * 128  # an array for each step of any one job is more


def test_captures_leave_no_cycles():
    job = Job()
    step = torch.compile(lambda scale: job.train(job.x * scale), fullgraph=True)
    for _ in range(2):  # the first round loads kernels, for which ctypes makes types
        settle()
        for scale in 1.0, 1.0, 1.0, 2.0, 2.0:
            step(scale)
        torch.compiler.reset()
    assert settle() == 0


@pytest.mark.parametrize("compile", [lambda function: function, torch.compile])
def test_a_finished_run_is_freed(compile):
    job = Convolutions()
    job.step = None
    step = compile(job.train)
    for _ in range(4):
        step(job.x)
    weight = weakref.ref(job.model[1].weight)
    del job, step
    assert weight() is None


def test_reset_frees_what_variants_kept():
    function = torch.compile(lambda layer, x: layer(x))
    layer = torch.nn.Linear(2, 2)
    for _ in range(2):
        function(layer, torch.ones(2))
    weight = weakref.ref(layer.weight)
    del layer
    assert weight() is not None
    torch.compiler.reset()
    assert weight() is None
