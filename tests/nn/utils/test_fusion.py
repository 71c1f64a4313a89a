import pytest

import autobit as ab
from autobit import nn
from autobit.testing import assert_close


@pytest.mark.parametrize(
    ("fuse", "make", "shape"),
    [
        (nn.utils.fuse_linear_bn_eval, lambda: nn.Linear(6, 4), (5, 6)),
        (nn.utils.fuse_conv_bn_eval, lambda: nn.Conv1d(6, 4, 2, bias=False), (2, 6, 3)),
        (nn.utils.fuse_conv_bn_eval, lambda: nn.ConvTranspose1d(6, 4, 2, groups=2), (2, 6, 3)),
    ],
)
def test_the_fused_layer_gives_what_the_pair_does(fuse, make, shape):
    layer, norm, x = make(), nn.BatchNorm1d(4), ab.randn(shape)
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    with pytest.raises(AssertionError, match="eval"):
        fuse(layer, norm)
    assert_close(fuse(layer.eval(), norm.eval())(x), norm(layer(x)))


def test_only_convolution_weights_change_their_memory_format():
    model = nn.Sequential(nn.Conv2d(2, 2, 2), nn.LayerNorm((2, 2, 2, 2)))
    nn.utils.convert_conv2d_weight_memory_format(model, ab.channels_last)
    assert [layer.weight.stride() for layer in model] == [(8, 1, 4, 2), (8, 4, 2, 1)]
