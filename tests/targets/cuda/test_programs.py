"""Compiled steps and deferred loops on the GPU give the losses of eager steps on the CPU."""

import importlib
import itertools
from pathlib import Path

import numpy as np
import pytest

import autobit as ab
from autobit import nn
from autobit.testing.checks.deferred import deferring_set_to

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    on_gpu = importlib.import_module("on_gpu")


def classifier(device):
    ab.manual_seed(0)
    model = nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Linear(8, 3)).to(device)
    optimizer = ab.optim.Adam(model.parameters(), 0.01)
    schedule = ab.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)

    def step(x, y):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x.to(device)), y.to(device))
        loss.backward()
        optimizer.step()
        return loss.detach()

    return model, schedule, step


def batches(sizes):
    rng = np.random.default_rng(0)
    return [
        (ab.tensor(rng.normal(size=(n, 5)).tolist()), ab.tensor(rng.integers(0, 3, n)))
        for n in sizes
    ]


def losses(device, sizes, wrap=lambda step: step):
    _, schedule, step = classifier(device)
    step = wrap(step)
    return [(step(*batch).item(), schedule.step())[0] for batch in batches(sizes)]


def test_a_replay_is_one_graph(emulator):
    _, _, step = classifier("cuda")
    step, (batch,) = ab.compile(step, fullgraph=True), batches([6])
    for _ in range(3):
        step(*batch)
    before = dict(emulator.counts)
    step(*batch)
    grown = {name: count - before[name] for name, count in emulator.counts.items()}
    assert grown["graphs"] == grown["uploads"] == 1 and grown["kernels"] == step.explain().kernels


def test_a_compiled_step():
    found = losses("cuda", [6] * 8, lambda step: ab.compile(step, fullgraph=True))
    np.testing.assert_allclose(found, losses("cpu", [6] * 8), 1e-4)


@pytest.mark.parametrize("sizes", [[6] * 12, [*range(3, 27)]], ids=["steady", "varying"])
@pytest.mark.slow
def test_a_deferred_loop(sizes):
    with deferring_set_to("always"), ab.compiler.explain_loops() as report:
        found = losses("cuda", sizes)
    np.testing.assert_allclose(found, losses("cpu", sizes), 1e-3)
    assert report.share > 0.4, report


@pytest.mark.slow
def test_a_loop_whose_length_varies():
    def gradients(device):
        ab.manual_seed(0)
        cell, found = nn.GRUCell(3, 4).to(device), []
        for length in [3, 5, 4, 6, 2, 7] * 3:
            state = ab.zeros(2, 4, device=device)
            for x in ab.randn(length, 2, 3).to(device):
                state = cell(x, state)
            state.sum().backward()
            found.append(cell.weight_hh.grad.abs().sum().item())
        return found

    with deferring_set_to("always"), ab.compiler.explain_loops() as report:
        found = gradients("cuda")
    np.testing.assert_allclose(found, gradients("cpu"), 1e-4)
    assert report.share > 0.4, report


def test_a_bad_label_in_a_replay_changes_no_weight():
    model, _, step = classifier("cuda")
    step, ((x, y),) = ab.compile(step, fullgraph=True), batches([6])
    for _ in range(3):
        step(x, y)
    weight, count = model[0].weight.detach().clone(), model[1].num_batches_tracked.item()
    with pytest.raises(IndexError, match="7"):
        step(x, ab.full_like(y, 7))
    assert ab.equal(model[0].weight, weight) and model[1].num_batches_tracked == count + 1
    assert step(x, y).isfinite()


def test_what_goes_through_the_host_is_listed():
    def function(x, table):
        return ab.lgamma(x).sum().cpu() + table.sum()

    compiled, x = ab.compile(function, fullgraph=True), ab.tensor([3.0, 4.0], device="cuda")
    with ab.compiler.explain_loops() as report:
        found = [compiled(x, ab.full((2,), n)).item() for n in (1.0, 2.0, 3.0)]
    np.testing.assert_allclose(found, np.log(12) + [2, 4, 6], 1e-6)
    assert "went through the host: " in repr(report)
    assert "through the host" in compiled.explain() and "sum (on the CPU)" in compiled.explain()


def test_arguments_that_overlap_are_not_replayed():
    compiled = ab.compile(lambda x, y: x.add_(y))
    for _ in range(2):
        compiled(ab.zeros(300, device="cuda"), ab.ones(300, device="cuda"))
    x = ab.arange(301.0, device="cuda")
    compiled(x[1:], x[:-1])
    assert x.tolist() == [0, *range(1, 600, 2)] and compiled.explain().replays == 1


@pytest.mark.slow
@pytest.mark.parametrize("job", on_gpu.WORKLOADS)
def test_the_benchmarks_steps(job, pytestconfig):
    if job != "mlp" and not on_everything(pytestconfig):
        pytest.skip("make test-cuda runs it")
    step, batch = on_gpu.WORKLOADS[job](ab, np.random.default_rng(0))
    expected = [step(*batch).item() for _ in range(4)]
    step, batch = on_gpu.built(ab, job)
    step = ab.compile(step, fullgraph=True)
    np.testing.assert_allclose([step(*batch).item() for _ in range(4)], expected, 1e-4)
    assert step.explain().replays and "through the host" not in step.explain()


@pytest.mark.slow
@pytest.mark.parametrize("name", on_gpu.STEADY)
def test_the_benchmarks_loops(name, pytestconfig):
    if name != "phase_retrieval" and not on_everything(pytestconfig):
        pytest.skip("make test-cuda runs it")
    expected = [*itertools.islice(on_gpu.STEADY[name][0](ab, np.random.default_rng(0)), 8)]
    with deferring_set_to("always"), ab.compiler.explain_loops() as report:
        found = [*itertools.islice(on_gpu.started(ab, name), 8)]
    np.testing.assert_allclose(found, expected, 1e-3, 1e-6)
    assert report.ops_fused


def on_everything(config):
    return config.getoption("--on-gpu") or config.getoption("--every-cuda-op")


def test_one_loop_on_both_devices():
    with deferring_set_to("always"):
        for n, device in zip(range(2, 40), itertools.cycle(["cpu", "cuda"])):
            x = ab.ones(n, device=device, requires_grad=True)
            (x * x * 3).sum().backward()
            assert x.grad.device.type == device and x.grad.tolist() == [6] * n
