import pytest

import autobit as ab
from autobit.autograd import detect_anomaly, set_detect_anomaly


def test_the_op_and_its_line_are_named():
    x = ab.tensor([-1.0], requires_grad=True)
    with detect_anomaly(), pytest.raises(RuntimeError, match=r"sqrt .*test_anomaly.py:\d+.* nan"):
        (x * 2).sqrt().add(1).sum().backward()
    assert x.grad is None


def test_an_infinity_counts_only_at_a_leaf():
    x = ab.tensor([0.0, 4.0], requires_grad=True)
    with detect_anomaly():
        x.relu().sqrt().sum().backward()
        assert x.grad.tolist() == [0, 0.25]
        with pytest.raises(RuntimeError, match="inf"):
            x.sqrt().sum().backward()


def test_switching_off_leaves_nothing_behind():
    x = ab.tensor([-1.0], requires_grad=True)
    set_detect_anomaly(True)
    try:
        with set_detect_anomaly(False):
            assert not ab.is_anomaly_enabled()
        y = x.clone().sqrt_()
        assert ab.is_anomaly_enabled()
    finally:
        set_detect_anomaly(False)
    y.backward()
    assert x.grad.isnan().item()
