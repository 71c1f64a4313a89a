import numpy as np
import pytest

import autobit as torch
from autobit import nn
from autobit.core import deferring
from autobit.core.modes import current


def _frozen(value):
    """A copy in plain Python and NumPy of all that is to be compared."""
    if isinstance(value, torch.Tensor):
        flags = value.dtype, value.requires_grad, value.is_conj(), value.is_neg()
        return flags, np.array(value.numpy(force=True))
    if isinstance(value, nn.Module):
        return _frozen([value.state_dict(), [x.grad for x in value.parameters()], value.training])
    if isinstance(value, torch.optim.Optimizer):
        return _frozen(value.state_dict())
    if isinstance(value, dict):
        return type(value).__name__, _frozen(list(value.items()))
    if isinstance(value, (tuple, list)):
        return type(value).__name__, *map(_frozen, value)
    return value


def _assert_same(actual, expected, where):
    if isinstance(expected, np.ndarray):
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, err_msg=where, strict=True)
    elif isinstance(expected, tuple):
        assert len(actual) == len(expected), where
        for a, b in zip(actual, expected):
            _assert_same(a, b, where)
    else:
        assert actual == expected, where


def _outputs(script, compile):
    """What the script yields, as it was then and as it is at the end."""
    torch.manual_seed(0)
    pairs = [(_frozen(value), value) for value in script(compile)]
    return [(then, _frozen(value)) for then, value in pairs]


@pytest.fixture
def defer(monkeypatch):
    """Choose what `AUTOBIT_DEFER` would."""

    def choose(setting):
        monkeypatch.setattr(deferring.Settings, "defer", setting)
        deferring.restart()

    return choose


@pytest.fixture
def never_deferred(defer):
    """A function that cannot be replayed then warns at once."""
    defer("never")


@pytest.fixture
def always_deferred(defer):
    defer("always")


@pytest.fixture
def fused(always_deferred):
    """Some of the test's ops must run fused."""
    before = current.pulse.ops_fused
    yield
    assert current.pulse.ops_fused > before


@pytest.fixture
def like_eager(defer):
    """Run a generator function `script(compile)` eagerly and compiled, and compare what it yields.

    Unless `replayed` is off, each function's latest variant must have been replayed. With
    `deferred`, ops must have run fused instead. The compiled functions are returned.
    """

    def check(script, *, replayed=True, deferred=False):
        compiled = []

        def compile(function):
            compiled.append(torch.compile(function, fullgraph=replayed))
            return compiled[-1]

        if deferred:
            defer("never")
        expected, fused_before = _outputs(script, lambda x: x), current.pulse.ops_fused
        if deferred:
            defer("always")
        actual = _outputs(script, compile)
        assert len(actual) == len(expected) > 0
        for n, pair in enumerate(zip(actual, expected)):
            _assert_same(*pair, f"output {n}")
        if deferred:
            assert any("is deferred" in function.explain() for function in compiled)
            assert current.pulse.ops_fused > fused_before
        elif replayed:
            assert all(function.explain().replays for function in compiled)
        return compiled

    return check


class Trainer:
    """A small classifier, its optimizer, and the usual step."""

    def __init__(self, *middle, optimizer=torch.optim.Adam, **options):
        self.model = nn.Sequential(nn.Linear(4, 6), *middle, nn.Tanh(), nn.Linear(6, 3))
        self.optimizer = optimizer(self.model.parameters(), lr=0.05, **options)

    def loss(self, x, y):
        return nn.functional.cross_entropy(self.model(x), y)

    def train(self, x, y):
        self.optimizer.zero_grad()
        loss = self.loss(x, y)
        loss.backward()
        self.optimizer.step()
        return loss

    @staticmethod
    def batch(size=5):
        return torch.randn(size, 4), torch.randint(3, (size,))

    def run(self, step, calls=4):
        for _ in range(calls):
            yield step(*self.batch()), self.model, self.optimizer


@pytest.fixture
def trainer():
    return Trainer
