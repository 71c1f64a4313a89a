import numpy as np
import pytest
import scipy.signal

import autobit
from autobit import nn


@pytest.mark.parametrize(
    ("mode", "numpy_mode"),
    [("zeros", "constant"), ("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")],
)
@pytest.mark.parametrize(
    ("padding", "margins"), [((2, 1), [(2, 2), (1, 1)]), ("same", [(0, 1), (1, 1)]), ("valid", 0)]
)
def test_padding_modes(mode, numpy_mode, padding, margins):
    layer = nn.Conv2d(1, 1, (2, 3), padding=padding, padding_mode=mode, dtype=autobit.float64)
    image = np.random.default_rng(0).normal(size=(4, 5))
    kernel, bias = layer.weight.detach().numpy()[0, 0], layer.bias.item()
    expected = scipy.signal.correlate(np.pad(image, margins, numpy_mode), kernel, "valid") + bias
    result = layer(autobit.from_numpy(image[None]))
    np.testing.assert_allclose(result.detach().numpy(), expected[None], atol=1e-12)


def test_parameters_start_within_the_inverse_root_of_the_fan_in():
    autobit.manual_seed(0)
    layer = nn.Conv3d(4, 60, 2, groups=2)
    assert layer.weight.shape == (60, 2, 2, 2, 2)
    for parameter in layer.parameters():
        assert 0.2 < parameter.abs().max() <= 0.25
    assert list(nn.Conv1d(1, 1, 1, bias=False).state_dict()) == ["weight"]


def test_the_result_has_channels_last_if_the_input_or_the_weight_has():
    layer, x = nn.Conv2d(3, 4, 2), autobit.randn(2, 3, 5, 5)
    plain, last = layer(x), autobit.channels_last
    assert plain.is_contiguous()
    cropped = layer(x.contiguous(memory_format=last)[:, :, 1:])
    assert cropped.is_contiguous(memory_format=last)
    converted = layer.to(memory_format=last)(x)
    assert converted.is_contiguous(memory_format=last)
    assert converted.tolist() == plain.tolist()


def test_an_infinity_spreads_only_to_the_windows_that_see_it():
    x = autobit.zeros(1, 4, 4)
    x[0, 1, 3] = autobit.inf
    result = nn.functional.conv2d(x.requires_grad_(), autobit.ones(1, 1, 3, 3), padding=1)
    (grad,) = autobit.autograd.grad(result, x, x.detach())
    expected = [[[0, 0, np.inf, np.inf]] * 3 + [[0, 0, 0, 0]]]
    assert result.tolist() == grad.tolist() == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"groups": 0},
        {"groups": 3},
        {"padding": "full"},
        {"padding": "same", "stride": 2},
        {"padding_mode": "mirror"},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(ValueError, match=f"Conv2d: .*{next(iter(settings))}"):
        nn.Conv2d(4, 6, 3, **settings)


def test_repr_shows_what_is_not_the_default():
    assert repr(nn.Conv1d(1, 2, 3)) == "Conv1d(1, 2, kernel_size=(3,), stride=(1,))"
    assert repr(nn.Conv1d(2, 2, 3, padding="same", groups=2, bias=False)).endswith(
        "stride=(1,), padding=same, groups=2, bias=False)"
    )
