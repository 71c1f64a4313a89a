import numpy as np
import pytest

import autobit
from autobit import optim
from autobit.autograd import gradcheck
from tests.optim.test_optimizer import SETTINGS


@pytest.mark.parametrize("name", sorted({*SETTINGS, "Rprop"} - {"Adafactor"}))
def test_a_run_is_differentiated_by_its_start_and_its_rate(name):
    def run(start, lr, differentiable=True):
        x = start.clone()
        options = {"lr": lr, "differentiable": differentiable, **SETTINGS.get(name, {})}
        optimizer = getattr(optim, name)([x], **options)
        for _ in range(2):
            x.grad = x.clone().sin()
            optimizer.step()
        return x

    start = autobit.tensor([0.7 + 0.4j], dtype=autobit.complex128)
    lr = autobit.tensor(0.1, dtype=autobit.float64)
    np.testing.assert_allclose(run(start, lr), run(start, lr, False), rtol=1e-12)
    assert gradcheck(run, (start.requires_grad_(), lr.requires_grad_()))


def test_a_leaf_is_refused_before_anything_changes():
    x = autobit.ones(1, requires_grad=True)
    x.grad, optimizer = autobit.ones(1), optim.Adam([x], differentiable=True)
    with pytest.raises(RuntimeError, match="leaf"):
        optimizer.step()
    assert not optimizer.state and x.item() == 1
