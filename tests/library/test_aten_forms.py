"""ATen's ops keep their own arguments and defaults where the public function has others."""

import math

import numpy as np
import pytest

import autobit as ab

aten, T = ab.ops.aten, ab.tensor


@pytest.mark.parametrize("space", [aten, ab._C._nn])
def test_a_loss_takes_its_reduction_as_a_number(space):
    x, target = T([1.0, 3.0]), ab.zeros(2)
    assert [space.mse_loss(x, target, n).tolist() for n in range(3)] == [[1, 9], 5, 10]
    assert space.l1_loss(x, target).item() == 2
    assert space.smooth_l1_loss(x, target, 2, 2.0).item() == 0.25 + 2
    with pytest.raises(TypeError, match="mse_loss: got 2 arguments"):
        space.mse_loss(x, target, 0, 1)


def test_a_loss_takes_the_mean_by_default():
    x, signs = T([1.0, 3.0]), ab.ones(2)
    assert aten.hinge_embedding_loss(x, signs).tolist() == 2
    assert aten.hinge_embedding_loss(x, signs, 1.0, 0).tolist() == [1, 3]


def test_only_one_overload_of_stft_pads():
    x, window = ab.arange(8.0), ab.ones(4)
    frames = np.fft.rfft(np.arange(8.0).reshape(2, 4)).T
    plain = aten.stft(x, 4, 4, window=window, return_complex=True)
    np.testing.assert_allclose(plain.numpy(), frames, atol=1e-6)
    normalized = ab._VF.stft(x, 4, 4, 4, window, True, True, True)
    np.testing.assert_allclose(normalized.numpy(), frames / 2, atol=1e-6)
    for centered in aten.stft.center, ab._VF.stft:
        assert centered(x, 4, 4, window=window, return_complex=True).shape == (3, 3)


def test_other_arguments_and_results():
    x = T([-1.0, 2.0])
    assert ab._C._nn.elu(x, 3, 2, 4).tolist() == pytest.approx([6 * math.expm1(-4), 4])
    assert aten.add.Scalar(x, 2, 3).tolist() == [5, 8]
    assert aten.block_diag([x, x]).tolist() == [[-1, 2, 0, 0], [0, 0, -1, 2]]
    assert aten.tensordot(x, x, [0], [0]).item() == 5
    found = aten.unique_consecutive(T([1, 1, 2]), False, True)
    assert [part.tolist() for part in found] == [[1, 2], [], [2, 1]]
    assert [part.item() for part in aten.adaptive_max_pool2d(x.view(1, 1, 2), 1)] == [2, 1]
