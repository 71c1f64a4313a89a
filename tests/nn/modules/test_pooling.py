import numpy as np
import pytest

import autobit
from autobit import nn


def test_layers_pass_their_settings_on():
    x = autobit.tensor([[1.0, 5.0, 2.0, 4.0, 3.0]])
    values, indices = nn.MaxPool1d(2, return_indices=True, ceil_mode=True)(x)
    assert (values.tolist(), indices.tolist()) == ([[5, 4, 3]], [[1, 3, 4]])
    assert nn.MaxPool1d(2, 1, 1, 2)(x).tolist() == [[5, 2, 5, 3, 4]]
    assert nn.AvgPool1d(2, padding=1, count_include_pad=False)(x).tolist() == [[1, 3.5, 3.5]]
    assert nn.AvgPool2d((1, 2), divisor_override=1)(x[None]).tolist() == [[[6, 6]]]
    assert nn.AdaptiveAvgPool3d(1)(x[None, None]).tolist() == [[[[3]]]]


def test_the_first_of_equal_maxima_gets_the_gradient():
    x = autobit.ones(1, 2, 3, requires_grad=True)
    nn.MaxPool2d(2, 1)(x).sum().backward()
    assert x.grad.tolist() == [[[1, 1, 0], [0, 0, 0]]]


def test_the_maxima_may_be_changed_in_place():
    x = autobit.tensor([[1.0, 2.0, -3.0, -4.0]], requires_grad=True)
    nn.MaxPool1d(2)(x).relu_().sum().backward()
    assert x.grad.tolist() == [[0, 1, 0, 0]]


def test_a_window_that_sees_only_padding():
    x = autobit.ones(1, 1, requires_grad=True)
    value, index = nn.MaxPool1d(2, padding=1, dilation=2, return_indices=True)(x)
    value.backward()
    assert (value.item(), index.item(), x.grad.item()) == (-np.inf, -1, 0)


@pytest.mark.parametrize("layer", [nn.MaxPool2d(2), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(3)])
def test_the_memory_format_is_kept(layer):
    x, last = autobit.randn(2, 3, 4, 4), autobit.channels_last
    assert layer(x).is_contiguous()
    assert layer(x.contiguous(memory_format=last)).is_contiguous(memory_format=last)
