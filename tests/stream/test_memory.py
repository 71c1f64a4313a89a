"""The stream holds a bounded amount of memory, and needs no cycle collector."""

import gc
import random
import tracemalloc
import weakref

import numpy as np
import pytest

import autobit as torch
from autobit.stream import cursor

from .common_loops import LOOPS, network, take
from .loop_parts import Sine
from .observing import deferred

pytestmark = pytest.mark.slow

ROWS = 4096  # so that one activation outweighs the Python objects of many steps


@pytest.fixture(autouse=True)
def without_the_collector():
    gc.disable()
    yield
    gc.enable()


def traced(function):
    """The bytes that a call leaves behind, and its peak."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("loop", LOOPS)
def test_a_step_leaves_nothing_behind(loop):
    with deferred("always") as fused:
        take(steps := loop(), 63)
        gc.collect()
        tracemalloc.start()
        try:
            take(steps, 21)
            cycles, before = gc.collect(), tracemalloc.get_traced_memory()[0]
            take(steps, 210)
            cycles, after = cycles + gc.collect(), tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
        assert fused()
    assert cycles == 0
    assert after - before < 210 * 32


def _listed(kept, loss):
    kept.append(loss)


def _added_in_place(kept, loss):
    kept[0] += loss


def _added(kept, loss):
    kept[0] = kept[0] + loss


@pytest.mark.parametrize("keep", [_listed, _added_in_place, _added])
@pytest.mark.parametrize("activation", [torch.sin, lambda x: Sine.apply(x, 1)], ids=["op", "own"])
def test_a_kept_loss_holds_no_activation(keep, activation):
    def steps(count):
        for _ in range(count):
            optimizer.zero_grad()
            y = activation(model(torch.randn(ROWS, 4)))
            loss, metric = y.square().mean(), y.softmax(1)  # backward does not free the second
            loss.backward()
            assert metric.requires_grad
            optimizer.step()
            keep(kept, loss)

    model, kept = network(4, 4), [torch.zeros(())]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with deferred("always") as fused:
        steps(8)
        assert traced(lambda: steps(100))[0] < 100 * ROWS * 4
        assert fused()


def test_a_long_chain_of_traces_is_differentiated_and_freed():
    w, total = torch.ones(2, requires_grad=True), torch.zeros(())
    with deferred("always") as fused:
        for _ in range(3000):
            total = total + w.sum()
            total.item()
        other = total * 1
        total.backward()
        for _ in range(20_000):
            other = other + w.sum()
            other.item()
        del other
        assert fused()
    assert w.grad.tolist() == [3000, 3000]


@pytest.mark.parametrize("setting", ["auto", "always"])
def test_a_loop_that_never_reads(setting):
    def steps(count):
        for _ in range(count):
            state.add_(torch.from_numpy(np.ones(ROWS, "f")) * 2)

    state = torch.zeros(ROWS)
    with deferred(setting) as fused:
        steps(2000)
        assert traced(lambda: steps(3000))[1] < 200 * state.nbytes
        assert fused()
    assert state.tolist() == [10_000] * ROWS


def test_batches_of_ever_new_sizes_are_not_held():
    def steps():
        total = torch.zeros(())
        for size in range(100_000, 100_300):
            total = total + torch.from_numpy(np.ones(size, "f")).sum()

    with deferred("auto"):
        steps()
        assert traced(steps)[1] < 30 * 400_000


def test_the_tree_of_code_that_never_repeats_is_bounded(monkeypatch):
    def size_of_tree():
        steps = [cursor.STREAM.root]
        for step in steps:
            steps += step.children.values()
        return len(steps)

    monkeypatch.setattr(cursor, "_MOST_STEPS", 300)
    choose, x, sizes = random.Random(0).choice, torch.ones(3), []
    with deferred("auto") as fused:
        for _ in range(3000):
            y = x
            for _ in range(12):
                y = choose([torch.sin, torch.cos, torch.tanh, torch.neg, torch.abs])(y)
            y.tolist()
            sizes.append(size_of_tree())
        assert not fused()
    assert 100 < max(sizes) < 2 * 300


@pytest.mark.parametrize("steps", [1, 2, 6])
def test_a_dropped_model_is_freed(steps):
    """The trace that a step ends with may be recorded, or deferred."""
    with deferred("always"):
        model, x = network(4, 2), torch.ones(3, 4)
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(steps):
            optimizer.zero_grad()
            (loss := Sine.apply(model(x), 1).sum()).backward()
            optimizer.step()
        weight = model[0].weight
        held = [weakref.ref(y) for y in (weight, weight._array, weight.grad, x)]
        del model, optimizer, weight, x
        assert [y() for y in held] == [None] * 4
        assert loss.grad_fn
