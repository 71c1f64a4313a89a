import pytest

import autobit as ab
from autobit.autograd import gradcheck

aten, T = ab.ops.aten, ab.tensor


def test_sampling_spreads_a_gradient_over_the_neighbours():
    row, grid, seed = T([[[[1.0, 5.0]]]]), T([[[[-0.5, 0.0]]]]), T([[[[2.0]]]])
    of_row, of_grid = aten.grid_sampler_2d_backward(seed, row, grid, 0, 0, True, [True, True])
    assert of_row.flatten().tolist() == [1.5, 0.5]
    assert of_grid.flatten().tolist() == [4, 0]
    assert aten.grid_sampler_2d_backward(seed, row, grid, 1, 0, True, [False, True])[0] is None
    with pytest.raises(ValueError, match="2 flags"):
        aten.grid_sampler_2d_backward(seed, row, grid, 0, 0, True, [True])


def convolution_backward(seed, x, weight):
    return aten.convolution_backward(seed, x, weight, [1], [1], [0], [1], False, [0], 1, [True] * 3)


def test_convolution_has_three_gradients_that_are_differentiable():
    operands = T([[[1.0, -1.0]]]), T([[[1.0, 2.0, 4.0]]]), T([[[3.0, 5.0]]])
    found = convolution_backward(*operands)
    assert [x.flatten().tolist() for x in found] == [[3, 2, -5], [-1, -2], [0]]
    assert not any(x.requires_grad for x in (*found, *operands))
    assert gradcheck(convolution_backward, [x.double().requires_grad_() for x in operands])


def test_upsampling_gathers_what_it_spread():
    seed = T([[[1.0, 2.0, 4.0, 8.0]]])
    assert aten.upsample_nearest1d_backward(seed, [4], [1, 1, 2], 2.0).tolist() == [[[3, 12]]]
    assert aten.upsample_linear1d_backward(seed, [4], [1, 1, 2], False).tolist() == [[[3.5, 11.5]]]
