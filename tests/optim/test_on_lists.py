import pytest

import autobit
from autobit.optim import _functional


def test_sgd_makes_its_buffer():
    x, buffers = autobit.zeros(1, requires_grad=True), [None]
    options = {"weight_decay": 0, "dampening": 0, "nesterov": False, "maximize": False}
    for _ in range(2):
        _functional.sgd([x], [autobit.ones(1)], buffers, lr=2, momentum=0.5, **options)
    assert (x.item(), buffers[0].item(), x.grad) == (-5, 1.5, None)


def test_adamw_steps_by_the_rate_along_a_constant_gradient():
    x, mean, square, step = autobit.ones(1), autobit.zeros(1), autobit.zeros(1), autobit.tensor(0.0)
    options = {"amsgrad": False, "maximize": False, "eps": 0, "beta1": 0.5, "beta2": 0.9}
    lists = [x], [autobit.full((1,), 4.0)], [mean], [square], []
    for _ in range(2):
        _functional.adamw(*lists, [step], lr=0.25, weight_decay=2, **options)
    assert [x.item(), mean.item(), step.item()] == pytest.approx([-0.125, 3, 2])
    with pytest.raises(RuntimeError, match="state_steps"):
        _functional.adam(*lists, [2], lr=1, weight_decay=0, **options)
