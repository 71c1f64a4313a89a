"""Eager ops make do with NumPy while the stream may take over, but not for ever."""

import numpy as np
import pytest

import autobit as torch
from autobit.core import deferring
from autobit.targets.llvm.eager import BoundKernel

VALUES = np.random.default_rng(0).standard_normal((96, 96))


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (torch.sigmoid, 1 / (1 + np.exp(-VALUES))),
        (lambda x: x.sum(0), VALUES.sum(0)),
        (lambda x: x @ x, VALUES @ VALUES),
    ],
    ids=["pointwise", "reduction", "product"],
)
def test_an_op_that_stays_eager_gets_its_kernel_in_the_end(op, expected, monkeypatch):
    runs, run = [], BoundKernel.run
    monkeypatch.setattr(BoundKernel, "run", lambda *args: runs.append(None) or run(*args))
    monkeypatch.setattr(deferring, "_MOST_ELEMENTS_WAITED", 5 * VALUES.size)
    monkeypatch.setattr(deferring.Settings, "defer", "auto")
    x = torch.tensor(VALUES)
    for _ in range(2):
        torch.manual_seed(0)
        used = []
        for _ in range(8):
            runs.clear()
            np.testing.assert_allclose(deferring.plainly(op, x).numpy(), expected, 1e-12, 1e-12)
            used.append(bool(runs))
        assert (used[0], used[-1]) == (False, True)
