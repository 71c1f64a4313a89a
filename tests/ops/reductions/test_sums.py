import math

import numpy as np
import pytest

import autobit as torch

ARRAY = np.random.default_rng(0).normal(size=(70, 9, 11))


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "amax", "argmin", "any", "all"])
@pytest.mark.parametrize("axis", [0, 2, None])
def test_large_reductions_under_numpy_keywords(name, axis):
    array = ARRAY.clip(0) if name in ("any", "all") else 1 + ARRAY / 100
    found = getattr(torch.tensor(array), name)(axis=axis, keepdims=True)
    expected = getattr(np, name)(array, axis=axis, keepdims=True)
    np.testing.assert_allclose(found.numpy(), expected, rtol=1e-12, strict=True)


def test_half_precision_totals_do_not_overflow_on_the_way():
    x = torch.full((1000,), 300.0, dtype=torch.float16)
    assert x.mean().item() == 300
    assert x[:4].norm().item() == 600
    assert torch.tensor([300.0, -300], dtype=torch.float16).std(correction=0).item() == 300


def test_variance_survives_a_large_offset():
    assert torch.tensor([1e7, 1e7 + 1, 1e7 + 1]).var().item() == pytest.approx(1 / 3, rel=1e-6)


def test_variance_without_degrees_of_freedom_warns():
    with pytest.warns(UserWarning, match="degrees of freedom"):
        assert math.isnan(torch.ones(1).var().item())


def test_the_mean_of_nothing_is_nan():
    assert math.isnan(torch.ones(0).mean().item())


def test_a_long_running_sum_does_not_drift():
    last = torch.full((100_000,), 0.1).cumsum(0)[-1].item()
    assert last == pytest.approx(10_000, rel=1e-7)


def test_log_softmax_is_accurate_beside_a_large_peak():
    found = torch.tensor([1e8, 1e8]).log_softmax(0).numpy()
    np.testing.assert_allclose(found, -math.log(2), rtol=1e-6)


@pytest.mark.parametrize("name", ["sum", "nansum", "prod", "mean", "cumsum", "cumprod", "softmax"])
def test_dtype_converts_the_input_first(name):
    x = torch.tensor([100, 120], dtype=torch.int8)
    found = getattr(x, name)(0, dtype=torch.float64)
    assert found.dtype is torch.float64
    assert found.tolist() == getattr(x.double(), name)(0).tolist()


@pytest.mark.parametrize("name", ["mean", "softmax", "log_softmax", "logsumexp", "var"])
def test_hot_reductions_are_one_tape_node(name):
    x = torch.ones(2, 3, requires_grad=True)
    ((parent, _),) = getattr(x, name)(1).grad_fn.next_functions
    assert parent.variable is x


def test_picked_elements_have_names():
    x = torch.tensor([3.0, 1.0, 2.0])
    for picked, values, indices in [
        (x.min(0), 1, 1),
        (x.sort(), [1, 2, 3], [1, 2, 0]),
        (x.topk(2), [3, 2], [0, 2]),
    ]:
        assert (picked.values.tolist(), picked.indices.tolist()) == (values, indices)


def test_indices_are_not_written_to_a_narrow_dtype():
    out = torch.zeros(()), torch.zeros((), dtype=torch.int8)
    with pytest.raises(RuntimeError, match="int64"):
        torch.max(torch.arange(300.0), 0, out=out)
    assert out[0].item() == 0


def test_memory_order_of_results():
    x = torch.ones(3, 2).T
    assert x.softmax(0).stride() == x.cumsum(0).stride() == (3, 1)
    assert x.masked_fill(x > 0, 2).stride() == (3, 1)
    assert [part.stride() for part in x.sort()] == [(1, 2), (1, 2)]
