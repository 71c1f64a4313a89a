import pytest

import autobit
from autobit.optim import SGD, lr_scheduler as lr

RATES = [
    (lambda o: lr.LambdaLR(o, lambda e: e + 1), [1, 2, 3, 4, 5]),
    (lambda o: lr.MultiplicativeLR(o, lambda e: e + 1), [1, 2, 6, 24, 120]),
    (lambda o: lr.StepLR(o, 2, 0.5), [1, 1, 0.5, 0.5, 0.25]),
    (lambda o: lr.MultiStepLR(o, [1, 3, 3], 2), [1, 2, 2, 8, 8]),
    (lambda o: lr.ExponentialLR(o, 2), [1, 2, 4, 8, 16]),
    (lambda o: lr.ConstantLR(o, 0.5, 3), [0.5, 0.5, 0.5, 1, 1]),
    (lambda o: lr.LinearLR(o, 0.25, 1, 3), [0.25, 0.5, 0.75, 1, 1]),
    (lambda o: lr.PolynomialLR(o, 3, 2), [1, 4 / 9, 1 / 9, 0, 0]),
    (lambda o: lr.CosineAnnealingLR(o, 3), [1, 0.75, 0.25, 0, 0.25]),
    (lambda o: lr.CosineAnnealingWarmRestarts(o, 1, 3), [1, 1, 0.75, 0.25, 1]),
    (lambda o: lr.CyclicLR(o, 1, 5, 1, mode="triangular2"), [1, 5, 1, 3, 1]),
    (
        lambda o: lr.OneCycleLR(o, 4, 5, pct_start=0.4, div_factor=2, final_div_factor=1),
        [2, 4, 3.5, 2.5, 2],
    ),
    (
        lambda o: lr.SequentialLR(o, [lr.ConstantLR(o, 0.5), lr.ExponentialLR(o, 2)], [2]),
        [0.5, 0.5, 1, 2, 4],
    ),
    (
        lambda o: lr.ChainedScheduler([lr.ConstantLR(o, 0.5, 2), lr.ExponentialLR(o, 2)]),
        [0.5, 1, 4, 8, 16],
    ),
]


def built(build):
    return build(SGD([autobit.ones(1)], lr=1, momentum=0.9))


@pytest.mark.parametrize(("build", "rates"), RATES)
def test_rates_when_resumed_at_every_step(build, rates):
    schedule = built(build)
    for rate in rates:
        assert schedule.get_last_lr() == [schedule.optimizer.param_groups[0]["lr"]]
        assert schedule.get_last_lr() == pytest.approx([rate])
        saved, schedule = schedule, built(build)
        schedule.optimizer.load_state_dict(saved.optimizer.state_dict())
        schedule.load_state_dict(saved.state_dict())
        schedule.step()


@pytest.mark.parametrize(("build", "rates"), [RATES[0], *RATES[2:]])
def test_jumping_to_an_epoch(build, rates):
    schedule = built(build)
    schedule.step(3)
    assert schedule.get_last_lr() == pytest.approx([rates[3]])


def test_a_plateau_cuts_the_rate_down_to_a_floor():
    schedule = built(lambda o: lr.ReduceLROnPlateau(o, "min", 0.5, 1, cooldown=1, min_lr=0.3))
    rates = []
    for loss in (2, 1, 1, 1, 1, 1, 1):
        schedule.step(autobit.tensor(loss))
        rates += schedule.get_last_lr()
    assert rates == [1, 1, 1, 0.5, 0.5, 0.5, 0.3]
