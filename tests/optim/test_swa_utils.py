import pickle

import numpy as np
import pytest

import autobit
from autobit import nn, optim
from autobit.optim import swa_utils

VALUES = [1.0, 4.0, -2.0, 8.0]
DECAYED = 1 / 8 + 4 / 8 - 2 / 4 + 8 / 2


@pytest.mark.parametrize("use_buffers", [False, True])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, np.mean(VALUES)),
        ({"avg_fn": swa_utils.get_swa_avg_fn()}, np.mean(VALUES)),
        ({"multi_avg_fn": swa_utils.get_swa_multi_avg_fn()}, np.mean(VALUES)),
        ({"avg_fn": swa_utils.get_ema_avg_fn(0.5)}, DECAYED),
        ({"multi_avg_fn": swa_utils.get_ema_multi_avg_fn(0.5)}, DECAYED),
    ],
)
def test_averages(options, expected, use_buffers):
    model = nn.BatchNorm1d(1)
    model.phase = nn.Parameter(autobit.tensor(0j))
    average = swa_utils.AveragedModel(model, use_buffers=use_buffers, **options)
    average = pickle.loads(pickle.dumps(average))
    for value in VALUES:
        model.weight.data.fill_(value), model.running_mean.fill_(value)
        model.phase.data.fill_(value * 1j)
        average.update_parameters(model)
    state = {key: x.item() for key, x in average.state_dict().items()}
    assert state["n_averaged"] == 4 and state["module.weight"] == pytest.approx(expected)
    assert state["module.phase"] == pytest.approx(expected * 1j)
    assert state["module.running_mean"] == pytest.approx(expected if use_buffers else 8)


def test_another_model_is_refused():
    average = swa_utils.AveragedModel(nn.Linear(2, 2))
    with pytest.raises(RuntimeError, match="shapes"):
        average.update_parameters(nn.Linear(1, 2))
    assert average.n_averaged.item() == 0


def test_update_bn_weighs_the_batches_equally():
    batches = np.arange(24.0).reshape(3, 4, 2) ** 2
    layer = nn.BatchNorm1d(2, momentum=0.3).double().eval()
    layer.running_mean.fill_(100)
    swa_utils.update_bn([(autobit.tensor(x), None) for x in batches], layer)
    np.testing.assert_allclose(layer.running_mean, batches.mean((0, 1)))
    np.testing.assert_allclose(layer.running_var, batches.var(1, ddof=1).mean(0))
    assert layer.momentum == 0.3 and not layer.training


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((3, "linear"), [5, 11 / 3, 7 / 3, 1, 1]),
        ((3, "cos"), [5, 4, 2, 1, 1]),
        ((0, "cos"), [1] * 5),
    ],
)
def test_swalr(options, expected):
    schedule, rates = swa_utils.SWALR(optim.SGD([autobit.ones(1)], lr=5), 1, *options), []
    for _ in expected:
        rates += schedule.get_last_lr()
        schedule.step()
    assert rates == pytest.approx(expected)
