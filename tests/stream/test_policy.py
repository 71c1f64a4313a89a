"""What the default policy compiles, and what it leaves alone."""

import os
import subprocess
import sys

import numpy as np
import pytest

import autobit as torch
from autobit.core.modes import current

from .common_loops import network

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("default_policy")]


def train_on(batch_sizes):
    """For each step: whether the stream was awake, and whether it fused the backward pass."""
    model = network(4, 2, *[torch.nn.Softsign() for _ in range(12)])
    optimizer, seen = torch.optim.SGD(model.parameters(), 0.01), []
    for size in batch_sizes:
        optimizer.zero_grad()
        before = current.pulse.ops_fused
        model(torch.randn(int(size), 4)).square().mean().backward()
        seen.append((current.pulse.stream is not None, current.pulse.ops_fused > before))
        optimizer.step()
    return np.array(seen).T


def test_sizes_that_never_recur_share_their_programs(compilations):
    _, fused = train_on(range(1, 1500))
    assert fused[100:].mean() > 0.99
    assert len(compilations) <= 4


def test_code_that_never_recurs_is_seldom_watched(compilations):
    rng, awake = np.random.default_rng(0), []
    for _ in range(1500):
        x = torch.randn(4, requires_grad=True)
        for name in rng.choice(["sin", "cos", "tanh", "abs", "neg"], 24):
            x = getattr(x, name)()
        x.sum().backward()
        awake.append(current.pulse.stream is not None)
    assert not compilations
    assert np.mean(awake) < 0.2


def test_a_loop_that_settles_late_is_still_found():
    _, fused = train_on([*range(1, 200), *[7] * 1500])
    assert fused[-100:].all()


def test_a_few_sizes_at_random_are_all_fused():
    _, fused = train_on(8 * np.random.default_rng(0).integers(1, 7, 800))
    assert fused[-100:].all()


def test_a_rare_size_is_fused_once_the_usual_one_has_saved_enough():
    _, fused = train_on(([8] * 49 + [3]) * 50)
    rare = fused[49::50]
    assert not rare[:20].any()
    assert rare[-1]


def test_sizes_that_each_last_a_short_while_are_not_all_compiled(compilations):
    train_on(np.repeat(np.arange(1, 41), 30))
    assert len(compilations) <= 8


def test_the_moves_of_long_episodes_are_compiled_once(compilations):
    policy = network(4, 2)
    for length in np.random.default_rng(0).integers(30, 60, 80):
        moves = []
        for _ in range(length):
            moves.append(policy(torch.randn(4)).log_softmax(0)[0])
            moves[-1].item()
        before = current.pulse.ops_fused
        torch.stack(moves).sum().backward()
    assert current.pulse.ops_fused - before > length and len(compilations) <= 3


def test_inference_that_leaves_a_tape_is_fused():
    model, before = network(4, 2), current.pulse.ops_fused
    for _ in range(800):
        model(torch.randn(4)).sum().item()
    assert current.pulse.ops_fused > before


def test_an_op_that_is_left_eager_between_steps_can_still_begin_a_tape():
    w = torch.ones(3, dtype=torch.float64, requires_grad=True)
    for step in range(1, 200):
        (slope,) = torch.autograd.grad((w * 0.5).square().sum(), w)
        np.testing.assert_allclose((slope * (1 / step)).tolist(), [0.5 / step] * 3)
    assert current.pulse.stream is not None


def test_the_first_steps_of_a_small_model_load_no_compiler():
    script = """
import sys, autobit as torch
layers = torch.nn.Linear(96, 96), torch.nn.LayerNorm(96), torch.nn.Tanh()
model = torch.nn.Sequential(*layers)
optimizer = torch.optim.Adam(model.parameters())
for _ in range(20):
    model(torch.randn(100, 96)).square().mean().backward()
    optimizer.step()
print(sorted({"llvmlite", "numba", "scipy"} & set(sys.modules)))
"""
    environment = os.environ | {"AUTOBIT_DEFER": "auto"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).strip() == b"[]"


def fused_passes(step, count):
    seen = []
    for n in range(count):
        loss = step(n)
        before = current.pulse.ops_fused
        loss.backward()
        seen.append(current.pulse.ops_fused > before)
        yield n, all(seen[-20:])


def test_a_mask_in_the_middle_of_a_step_is_a_read():
    weight, x = torch.ones(6, requires_grad=True), torch.arange(6.0)

    def step(n):
        weight.grad = None
        y = weight * x.roll(n % 2)
        # The same count on most steps, at other places, and now and then another.
        return (y[y > (2.5 if n % 50 else 3.5)] ** 2).sum() + y.unique().numel()

    for n, is_fused in fused_passes(step, 190):
        values = np.roll(np.arange(6.0), n % 2)
        expected = 2 * values**2 * (values > (2.5 if n % 50 else 3.5))
        np.testing.assert_array_equal(weight.grad, expected)
        assert is_fused or n < 185


def test_a_step_with_dozens_of_reads_some_in_hooks_is_fused():
    weight, seen = torch.ones(2, requires_grad=True), []

    def step(n):
        weight.grad, total = None, 0
        for k in range(10):
            part = (weight * k).sum()
            part.register_hook(lambda grad: seen.append((grad * 2).item()))
            assert part.item() == 2 * k and not part.isnan().any()
            total = total + part
        return total

    *_, (_, is_fused) = fused_passes(step, 300)
    assert is_fused and weight.grad.tolist() == [45, 45] and seen == [2] * 3000


@pytest.mark.parametrize("saves", ["result", "intermediate"])
def test_a_function_that_saves_what_it_computes_is_fused(saves):
    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            y = x.exp()
            ctx.save_for_backward(y)
            return y if saves == "result" else y + 0

        @staticmethod
        def backward(ctx, grad):
            return ctx.saved_tensors[0] * grad

    weight = torch.zeros(3, requires_grad=True)

    def step(n):
        weight.grad = None
        return Exp.apply(weight + torch.full((3,), n / 100)).sum()

    for n, _ in fused_passes(step, 100):
        np.testing.assert_allclose(weight.grad, np.exp(n / 100), rtol=1e-6)
    with torch.compiler.explain_loops() as report:
        step(0).backward()
    assert report.share > 0.8


@pytest.mark.parametrize(("size", "latest"), [(1 << 21, range(4, 9)), (1 << 10, range(40, 50))])
def test_a_step_on_large_tensors_is_fused_sooner(size, latest):
    x, before = torch.full((size,), 0.5, requires_grad=True), current.pulse.ops_fused
    for step in range(1, 50):  # noqa: B007
        x.grad = None
        (x * x * x + x * x + x * 3).sin().cos().tanh().sum().backward()
        if current.pulse.ops_fused > before:
            break
    assert step in latest
    inner = 0.5**3 + 0.5**2 + 1.5
    slope = -np.sin(np.sin(inner)) * np.cos(inner) / np.cosh(np.cos(np.sin(inner))) ** 2
    np.testing.assert_allclose(x.grad.numpy(), slope * 4.75, 1e-5)
