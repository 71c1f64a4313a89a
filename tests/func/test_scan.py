import numpy as np
import pytest

import autobit as torch
from autobit.core import threads
from autobit.func import scan
from autobit.programs import single_call
from autobit.testing import assert_close
from autobit.testing.recording import recording


def looped(function, carry, xs, reverse=False):
    ys = []
    for x in xs.flip(0) if reverse else xs:
        carry, y = function(carry, x)
        ys.append(y)
    return carry, torch.stack(ys[::-1] if reverse else ys)


def operands(steps, dtype=torch.float64):
    shapes = (3, 3), (2, 3), (steps, 2, 3)
    return [(torch.randn(x, dtype=dtype) / 3).requires_grad_() for x in shapes]


def recurrence(weight):
    def step(state, x):
        state = (state @ weight.conj() + x).tanh()
        return state, state.abs().sum(1)

    return step


@pytest.mark.parametrize("steps", [1, 4, 5, 12])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_running_sum(steps, reverse):
    xs = np.arange(2.0 * steps).reshape(2, steps)
    total, sums = scan(
        lambda total, x: (total + x,) * 2,
        torch.zeros(2).double(),
        torch.tensor(xs),
        dim=1,
        reverse=reverse,
    )
    step = -1 if reverse else 1
    assert total.tolist() == xs.sum(1).tolist()
    assert sums.tolist() == xs.T[::step].cumsum(0)[::step].tolist()


def test_containers_and_integers_are_carried():
    def step(carry, x):
        return {"sum": carry["sum"] + x[0] * x[1], "count": carry["count"] + 1}, None

    xs = torch.arange(6.0), torch.ones(6)
    last, ys = scan(step, {"sum": torch.tensor(0.0), "count": torch.tensor(0)}, xs)
    assert (last["sum"].item(), last["count"].item(), ys) == (15, 6, None)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_derivatives_of_three_orders(dtype):
    def function(weight, state, xs):
        return scan(recurrence(weight), state, xs, reverse=dtype.is_complex)

    def gradient(*inputs):
        return torch.autograd.grad(function(*inputs)[1].sum(), inputs, create_graph=True)

    inputs = operands(6, dtype)
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(gradient, inputs, fast_mode=True)


def test_the_function_is_called_once_and_the_tape_is_short():
    calls, (weight, state, xs) = [], operands(500)

    def step(state, x):
        calls.append(None)
        return recurrence(weight)(state, x)

    with recording() as record:
        scan(step, state, xs)[1].sum().backward()
    assert len(calls) == 1 and len(record.ops) < 60


def test_lengths_that_vary_share_a_program(monkeypatch):
    made, program = [], single_call.Program
    monkeypatch.setattr(single_call, "Program", lambda *x, **k: made.append(0) or program(*x, **k))
    for steps in range(5, 40):
        xs = torch.arange(float(steps))
        total, _ = scan(lambda total, x: (total + 1.25 * x, None), torch.tensor(0.0), xs)
        assert total.item() == 1.25 * steps * (steps - 1) / 2
    assert len(made) <= 3


class Halving(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, grad: grad / 2)


def without_grad(x):
    with torch.no_grad():
        return x.sin()


def hooked(x):
    x = x * 1
    x.register_hook(lambda grad: grad * 3)
    return x


UNUSUAL = {
    "branch": lambda x: x.sin() if x.sum() > 0 else x.cos(),
    "number": lambda x: x * x[0, 0].item(),
    "in place": lambda x: (x * 2).sin_(),
    "function": Halving.apply,
    "hook": hooked,
    "detach": lambda x: x * x.detach(),
    "data": lambda x: x * x.data,
    "no_grad": lambda x: x * without_grad(x),
    "no lowering": lambda x: x * torch.linalg.det(x[:, :2]),
    "mask": lambda x: x * x[x > 0].sum(),
    "inner grad": lambda x: torch.autograd.grad((x**3).sum(), x, create_graph=True)[0],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", UNUSUAL)
def test_any_function_gives_what_a_loop_gives(name):
    weight, state, xs = inputs = operands(7)

    def step(state, x):
        return (UNUSUAL[name](state @ weight + x).tanh(),) * 2

    found, wanted = (run(step, state, xs) for run in (scan, looped))
    assert_close(found, wanted)
    assert_close(*(torch.autograd.grad(x[1].square().sum(), inputs) for x in (found, wanted)))


def test_each_step_draws_anew():
    _, ys = scan(lambda carry, x: (carry, x + torch.rand(())), (), torch.zeros(8))
    assert len(ys.unique()) == 8


def test_numbers_that_change_between_calls():
    for n in range(12):
        total, _ = scan(lambda total, x, n=n: (total + n * x, None), torch.zeros(()), torch.ones(5))
        assert total.item() == 5 * n


def test_under_transforms():
    weight, state, xs = operands(6)

    def both(run):
        def function(state):
            return run(recurrence(weight), state, xs)[1]

        states = torch.stack([state, 2 * state])
        return torch.func.jacrev(function)(state), torch.func.vmap(function)(states)

    assert_close(both(scan), both(looped))


def test_the_results_may_be_changed_in_place():
    weight, state, xs = operands(6)
    grads = (
        torch.autograd.grad(run(recurrence(weight), state, xs)[1].mul_(2).sum(), weight)
        for run in (scan, looped)
    )
    assert_close(*grads)


@pytest.mark.parametrize(
    ("function", "xs", "error", "message"),
    [
        (lambda c, x: (c, x), torch.ones(0), RuntimeError, "not 0"),
        (lambda c, x: (c, x), [torch.ones(5), torch.ones(6)], RuntimeError, "same length"),
        (lambda c, x: (c, x), [1, 2], TypeError, "only tensors"),
        (lambda c, x: c, torch.ones(5), RuntimeError, r"return \(carry, y\)"),
        (lambda c, x: (c.double(), x), torch.ones(5), RuntimeError, "shapes and dtypes"),
        (lambda c, x: (c[x], x), torch.tensor([[0], [0], [0], [0], [7]]), IndexError, "bounds"),
    ],
)
def test_bad_input(function, xs, error, message):
    with pytest.raises(error, match=message):
        scan(function, torch.zeros(1), xs)


@pytest.mark.slow
def test_threads_share_the_kernels_of_a_wide_body(monkeypatch):
    """From the third batch size on, the sizes are symbols."""
    monkeypatch.setattr(threads, "_count", 2)
    monkeypatch.setattr(single_call, "_families", {})
    rng = np.random.default_rng(0)
    weight = rng.normal(size=(410, 410)) / 20
    matrix = torch.from_numpy(weight)
    for batch in 21, 34, 27, 2, 45:
        xs, expected = rng.normal(size=(6, batch, 410)), np.zeros((batch, 410))
        start, steps = map(torch.from_numpy, (expected, xs))
        found, _ = scan(lambda h, x: ((h @ matrix + x).tanh(), ()), start, steps)
        for x in xs:
            expected = np.tanh(expected @ weight + x)
        np.testing.assert_allclose(found.numpy(), expected, rtol=0, atol=1e-12)
    families = single_call._families.values()
    programs = [x.program for family in families for x in family.exact.values()]
    assert programs and all(any(step.shares_within for step in x.steps) for x in programs)
