import numpy as np
import pytest

import autobit
import autobit.nn.functional as F


def test_masked_logits_and_ignored_rows_get_no_nan():
    inf = float("inf")
    logits = autobit.tensor([[0, -inf, 0], [-inf, -inf, -inf]], requires_grad=True)
    loss = F.cross_entropy(logits, autobit.tensor([2, -100]))
    loss.backward()
    assert loss.item() == pytest.approx(np.log(2))
    np.testing.assert_allclose(logits.grad.numpy(), [[0.5, 0, -0.5], [0, 0, 0]], rtol=1e-6)


def test_a_batch_that_is_all_ignored_has_no_mean_and_no_gradient():
    logits = autobit.ones(2, 3, requires_grad=True)
    loss = F.cross_entropy(logits, autobit.tensor([-100, -100]))
    loss.backward()
    assert loss.isnan() and not logits.grad.any()


def test_large_cross_entropy():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(0, 30, (130, 65)), rng.integers(0, 65, 130)
    logits = autobit.tensor(x, requires_grad=True)
    loss = F.cross_entropy(logits, autobit.tensor(labels), ignore_index=7)
    loss.backward()
    kept, probs = labels != 7, np.exp(x) / np.exp(x).sum(1, keepdims=True)
    assert loss.item() == pytest.approx(-np.log(probs[range(130), labels])[kept].mean())
    slope = (probs - np.eye(65)[labels]) * kept[:, None] / kept.sum()
    np.testing.assert_allclose(logits.grad.numpy(), slope, atol=1e-14)


def test_a_half_precision_mean_counts_past_its_largest_value():
    logits, labels = autobit.zeros(70_000, 2).half(), autobit.zeros(70_000).long()
    assert F.cross_entropy(logits, labels).item() == np.float16(np.log(2))


def test_an_infinite_logit_on_the_right_side_costs_nothing():
    logits = autobit.tensor([np.inf, -np.inf])
    assert F.binary_cross_entropy_with_logits(logits, autobit.tensor([1.0, 0.0])).item() == 0


@pytest.mark.parametrize(("loss", "expected"), [(F.mse_loss, 2), (F.l1_loss, 1)])
def test_different_sizes_warn_and_broadcast(loss, expected):
    x = autobit.tensor([0.0, 2.0])
    with pytest.warns(UserWarning, match=r"target size \[2, 1\]"):
        assert loss(x, x[:, None]).item() == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [({"size_average": False}, 2), ({"reduce": False}, [1, 1]), ({"reduce": True}, 1)],
)
def test_deprecated_flags_choose_the_reduction(flags, expected):
    x, y = autobit.ones(2), autobit.zeros(2)
    for loss in (lambda: F.l1_loss(x, y, **flags), lambda: autobit.nn.L1Loss(**flags)(x, y)):
        with pytest.warns(UserWarning, match="pass reduction="):
            assert loss().tolist() == expected
