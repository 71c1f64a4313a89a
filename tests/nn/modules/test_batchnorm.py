import numpy as np
import pytest

import autobit
from autobit import nn


def batches(count, dtype="float64"):
    real, imag = np.random.default_rng(0).normal(3, 2, (2, count, 4, 2, 3))
    return real + 1j * imag if dtype == "complex128" else real


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_running_statistics_move_by_the_momentum_and_serve_in_evaluation(dtype):
    layer = nn.BatchNorm1d(2, momentum=0.25, dtype=getattr(autobit, dtype))
    mean, variance = np.zeros(2), np.ones(2)
    for x in batches(3, dtype):
        layer(autobit.from_numpy(x).requires_grad_())
        mean = 0.75 * mean + 0.25 * x.mean((0, 2))
        variance = 0.75 * variance + 0.25 * x.var((0, 2), ddof=1)
    result = layer.eval()(autobit.from_numpy(x))
    np.testing.assert_allclose(layer.running_mean.numpy(), mean)
    np.testing.assert_allclose(layer.running_var.numpy(), variance)
    expected = (x - mean[:, None]) / np.sqrt(variance[:, None] + 1e-5)
    np.testing.assert_allclose(result.detach().numpy(), expected)
    assert layer.num_batches_tracked.item() == 3
    assert not any(buffer.requires_grad for buffer in layer.buffers())


def test_without_momentum_all_batches_count_equally():
    layer, data = nn.BatchNorm1d(2, momentum=None).double(), batches(3)
    for x in data:
        layer(autobit.from_numpy(x))
    np.testing.assert_allclose(layer.running_mean.numpy(), data.mean((0, 1, 3)))
    np.testing.assert_allclose(layer.running_var.numpy(), data.var((1, 3), ddof=1).mean(0))


def test_without_tracking_evaluation_uses_the_batch():
    layer = nn.BatchNorm1d(1, affine=False, track_running_stats=False).eval()
    assert not layer.state_dict()
    assert layer(autobit.tensor([[10.0], [30.0]])).flatten().tolist() == pytest.approx([-1, 1])


def test_tracking_can_be_paused():
    layer = nn.BatchNorm1d(1)
    layer.track_running_stats = False
    layer(autobit.tensor([[10.0], [30.0]]))
    assert [buffer.item() for buffer in layer.buffers()] == [0, 1, 0]


@pytest.mark.parametrize(
    ("shape", "error"),
    [((2, 3, 4), ValueError), ((1, 3, 1, 1), ValueError), ((2, 4, 2, 2), RuntimeError)],
)
def test_bad_input_leaves_no_trace(shape, error):
    layer = nn.BatchNorm2d(3)
    with pytest.raises(error):
        layer(autobit.randn(shape))
    assert [buffer.tolist() for buffer in layer.buffers()] == [[0] * 3, [1] * 3, 0]


def test_an_empty_batch_leaves_the_statistics_alone():
    layer = nn.BatchNorm3d(1)
    assert layer(autobit.ones(0, 1, 2, 2, 2)).shape == (0, 1, 2, 2, 2)
    assert (layer.running_mean.item(), layer.running_var.item()) == (0, 1)


def test_backward_survives_a_later_step_and_a_write_to_the_result():
    layer, x = nn.BatchNorm1d(1, eps=1e-12), autobit.tensor([[1.0], [5.0]], requires_grad=True)
    evaluated = layer.eval()(x).relu_()
    trained = layer.train()(x).relu_()
    layer(x)
    assert autobit.autograd.grad(evaluated.sum(), layer.weight)[0].item() == pytest.approx(6)
    assert autobit.autograd.grad(trained.sum(), layer.weight)[0].item() == pytest.approx(1)


def test_the_result_is_contiguous_unless_the_channels_are_last():
    assert nn.BatchNorm1d(3)(autobit.randn(2, 5, 3).mT).is_contiguous()
    x = autobit.randn(2, 3, 2, 2).contiguous(memory_format=autobit.channels_last)
    assert nn.BatchNorm2d(3)(x).stride() == x.stride()
