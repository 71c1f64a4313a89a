"""A Python loop of many turns is compiled as one, and gives what eager mode gives."""

import pytest

import autobit as torch
from autobit.testing import assert_close

pytestmark = pytest.mark.slow


def recurrence(xs, weight):
    state, outputs = torch.zeros_like(xs[0]), []
    for x in xs:
        state = (state @ weight.conj() + x).tanh() / 2
        outputs.append(state)
    return torch.stack(outputs, 1)


def leapfrog(xs, weight):
    before, now = xs[0], xs[1]
    for _ in xs:
        before, now = now, 0.9 * now - 0.5 * before + 0.1 * now.sin() @ weight
    return now


def fourth_order(xs, weight):
    states = [*xs[:4]]
    for x in xs:
        states.append((states[-1] @ weight + states[-4] + x).sin() / 2)
    return states[-1] + states[len(xs) // 2]


def written_in_place(xs, weight):
    rows, total = torch.zeros_like(xs), torch.zeros_like(xs[0])
    for n in range(1, len(xs)):
        rows[n] = (rows[n - 1] * 0.5 + xs[n] @ weight).sin() / 2
        total += rows[n] * 0.25
    return rows * total


def two_layers(xs, weight):
    low = high = xs[0]
    for x in xs.flip(0):
        low = (low @ weight + x).tanh() / 2
        high = (high @ weight + low).tanh() / 2
    return torch.cat([low, high])


def one_turn_unlike_the_rest(xs, weight):
    state = xs[0]
    for n, x in enumerate(xs):
        state = (state @ weight + (xs[3] if n == 70 else x)).tanh() / 2
    return state


def looked_up(xs, weight):
    state = xs[0]
    for index in (xs.real[:, :, 0] > 0).long():
        state = (state + weight[index]).tanh() / 2
    return state


LOOPS = [recurrence, leapfrog, fourth_order, written_in_place, two_layers]


def replayed(loop, turns, dtype):
    def step(xs, weight):
        xs, weight = xs.detach().requires_grad_(), weight.detach().requires_grad_()
        result = loop(xs, weight)
        return result.detach(), torch.autograd.grad(result.abs().square().sum(), (xs, weight))

    compiled = torch.compile(step, fullgraph=True)
    for _ in range(3):
        inputs = torch.randn(turns, 2, 5, dtype=dtype) / 3, torch.randn(5, 5, dtype=dtype) / 4
        assert_close(compiled(*inputs), step(*inputs))
    assert compiled.explain().replays == 2
    return compiled._latest.program.compiled.steps


@pytest.mark.parametrize("loop", [*LOOPS, one_turn_unlike_the_rest, looked_up])
def test_values_and_gradients(loop):
    replayed(loop, 131, torch.complex128 if loop in LOOPS[:2] else torch.float64)


@pytest.mark.parametrize("loop", [recurrence, leapfrog])
def test_the_program_does_not_grow_with_the_turns(loop):
    short, long = (replayed(loop, turns, torch.float64) for turns in (64, 200))
    assert len(short) == len(long) < 100
