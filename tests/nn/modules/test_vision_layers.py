import numpy as np
import pytest

import autobit
import autobit.nn.functional as F
from autobit import nn

X = np.random.default_rng(0).normal(size=(3, 2, 5))


def test_a_transposed_convolution_reaches_the_output_size():
    layer, x = nn.ConvTranspose1d(2, 4, 3, stride=2, groups=2), autobit.ones(1, 2, 5)
    assert layer.weight.shape == (2, 2, 3)
    assert [layer(x, size).shape[-1] for size in (None, [12], (1, 4, 11))] == [11, 12, 11]
    with pytest.raises(ValueError, match="output_size"):
        layer(x, [13])


def test_instance_norm_tracks_the_average_of_its_samples():
    layer = nn.InstanceNorm1d(2, momentum=1.0, track_running_stats=True).double()
    layer(autobit.tensor(X))
    mean, variance = X.mean((0, 2))[:, None], X.var(2, ddof=1).mean(0)[:, None]
    expected = (X[0] - mean) / np.sqrt(variance + 1e-5)
    np.testing.assert_allclose(layer.eval()(autobit.tensor(X[0])).numpy(), expected)


@pytest.mark.parametrize(
    ("layer", "mode"),
    [
        (nn.ZeroPad1d, "constant"),
        (nn.ReflectionPad1d, "reflect"),
        (nn.ReplicationPad1d, "edge"),
        (nn.CircularPad1d, "wrap"),
    ],
)
def test_padding_layers(layer, mode):
    expected = np.pad(X, [(0, 0), (0, 0), (2, 2)], mode)
    np.testing.assert_array_equal(layer(2)(autobit.tensor(X)).numpy(), expected)


def test_alpha_dropout_keeps_the_mean_and_the_variance():
    autobit.manual_seed(0)
    result = nn.AlphaDropout(0.3)(autobit.randn(40_000))
    assert abs(result.mean()) < 0.02 and abs(result.var() - 1) < 0.03


def test_hard_gumbel_softmax_draws_from_the_categories():
    autobit.manual_seed(0)
    draws = F.gumbel_softmax(autobit.tensor([0.2, 0.8]).log().expand(4000, 2), hard=True)
    assert set(draws.flatten().tolist()) == {0, 1} and abs(draws[:, 0].mean() - 0.2) < 0.03


def test_ctc_gradient_is_right_for_the_logits():
    def loss(logits):
        return nn.CTCLoss()(logits.log_softmax(2), autobit.tensor([1, 1, 2]), (3, 2), (2, 1))

    assert autobit.autograd.gradcheck(loss, autobit.tensor(X, requires_grad=True))


@pytest.mark.parametrize("loss", [nn.HuberLoss(), nn.SmoothL1Loss(), nn.SoftMarginLoss()])
def test_different_sizes_warn(loss):
    with pytest.warns(UserWarning, match="target size"):
        loss(autobit.ones(2), autobit.ones(2, 1))
