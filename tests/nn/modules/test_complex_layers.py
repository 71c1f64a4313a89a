import numpy as np
import pytest

import autobit
from autobit import nn

RNG = np.random.default_rng(0)
X = RNG.normal(size=(16, 2, 6))
Z = 3 * X + 1j * (X + RNG.normal(size=X.shape)) + 2 - 1j


def test_relu_points_to_the_named_layers():
    with pytest.raises(RuntimeError, match=r"ModReLU.*CReLU.*ZReLU.*Cardioid"):
        nn.ReLU()(autobit.tensor(Z))


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (nn.CReLU(), [3 + 4j, 4j, 0]),
        (nn.ZReLU(), [3 + 4j, 0, 0]),
        (nn.Cardioid(), [2.4 + 3.2j, -0.6 + 0.8j, 0]),
        (nn.ModReLU(3, -2.5, dim=0), [1.5 + 2j, -1.5 + 2j, 0]),
        (nn.ModReLU(init=5).to(autobit.complex128), [6 + 8j, -6 + 8j, 0]),
    ],
)
def test_activations(layer, expected):
    z = autobit.tensor([3 + 4j, -3 + 4j, 0], dtype=autobit.complex128, requires_grad=True)
    result = layer(z)
    np.testing.assert_allclose(result.numpy(force=True), expected)
    result.real.sum().backward()
    assert z.grad.isfinite().all()


def test_rms_norm_divides_by_the_magnitude():
    result = nn.RMSNorm(2)(autobit.tensor([1, 1j]))
    np.testing.assert_allclose(result.numpy(force=True), [1, 1j], rtol=1e-6)


@pytest.mark.parametrize("cast", [False, True])
def test_whitening_decorrelates_the_parts_and_tracks_their_covariance(cast):
    layer = nn.WhiteningBatchNorm1d(2, momentum=None, dtype=autobit.complex128)
    layer = layer.to(autobit.complex128) if cast else layer
    trained = layer(autobit.tensor(Z)).numpy(force=True)
    for channel in range(2):
        before, after = Z[:, channel].ravel(), trained[:, channel].ravel()
        np.testing.assert_allclose(np.cov(after.real, after.imag, ddof=0), np.eye(2) / 2, atol=1e-4)
        np.testing.assert_allclose(
            layer.running_var[channel].numpy(), np.cov(before.real, before.imag)
        )
    evaluated = layer.eval()(autobit.tensor(Z)).numpy(force=True)
    np.testing.assert_allclose(evaluated, trained * np.sqrt(95 / 96), rtol=1e-5)


def test_channel_dropout_keeps_or_drops_both_parts_of_a_whole_channel():
    autobit.manual_seed(0)
    ratios = nn.Dropout1d(0.5)(autobit.tensor(Z)).numpy() / Z
    np.testing.assert_allclose(ratios, np.broadcast_to(ratios[..., :1].real, Z.shape), atol=1e-12)
    assert set(ratios.real.round().ravel()) == {0, 2}
