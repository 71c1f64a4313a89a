import pytest

import autobit as ab
from autobit import nn
from autobit.nn import functional as F
from autobit.nn.attention import SDPBackend, bias, sdpa_kernel
from autobit.testing import assert_close


def test_adaptive_softmax_is_one_distribution_however_it_is_asked():
    layer = nn.AdaptiveLogSoftmaxWithLoss(8, 10, [2, 5], 2.0, dtype=ab.float64)
    x, labels = 5 * ab.randn(6, 8, dtype=ab.float64), ab.tensor([0, 9, 3, 1, 5, 2])
    table = layer.log_prob(x)
    assert_close(table.exp().sum(1), x.new_ones(6))
    output, loss = layer(x, labels)
    assert_close((output, loss), (table[range(6), labels], F.nll_loss(table, labels)))
    assert_close(layer(x[1], labels[1]).output, table[1, 9])
    assert_close(layer.predict(x), table.argmax(1))
    with pytest.raises(RuntimeError, match="0 to 9"):
        layer(x, labels + 1)
    with pytest.raises(ValueError, match="increasing"):
        nn.AdaptiveLogSoftmaxWithLoss(8, 10, [5, 5])


def test_fractional_pooling_by_half_is_max_pooling():
    x = ab.randn(1, 2, 4, 4)
    assert_close(nn.FractionalMaxPool2d(2, output_ratio=0.5)(x), F.max_pool2d(x, 2))
    with pytest.raises(ValueError, match="either"):
        nn.FractionalMaxPool3d(2)


def test_the_linear_loss_is_its_two_parts():
    loss = nn.LinearCrossEntropyLoss(4, 3, out_features=(2,), bias=True)
    x, labels = ab.randn(5, 4), ab.randint(3, (5, 2))
    assert_close(loss(x, labels), F.cross_entropy(loss.linear(x).view(5, 3, 2), labels))


def test_sync_batch_norm_takes_over_the_tensors_and_alone_is_batch_norm():
    norm, x = nn.BatchNorm1d(3, momentum=1.0), ab.randn(5, 3)
    model = nn.SyncBatchNorm.convert_sync_batchnorm(nn.Sequential(norm))
    assert type(model[0]) is nn.SyncBatchNorm
    assert model[0].weight is norm.weight
    assert_close(model(x), (x - x.mean(0)) / (x.var(0, correction=0) + 1e-5).sqrt())
    assert_close(norm.running_var, x.var(0))


def test_the_last_query_sees_every_key_under_the_lower_right_mask():
    keys, values = ab.zeros(3, 1), ab.tensor([[1.0], [3.0], [8.0]])
    with sdpa_kernel([SDPBackend.MATH]):
        seen = F.scaled_dot_product_attention(keys[:2], keys, values, bias.causal_lower_right(2, 3))
    assert_close(seen, ab.tensor([[2.0], [4.0]]))


def test_convolution_gradients_are_the_adjoints():
    x, weight = ab.randn(2, 4, 5, dtype=ab.complex128), ab.randn(2, 2, 3, dtype=ab.complex128)
    settings = {"stride": 2, "padding": 1, "groups": 2}
    y = F.conv1d(x, weight, **settings)
    seed = ab.randn_like(y)
    for value, grad in [
        (x, nn.grad.conv1d_input(x.shape, weight, seed, **settings)),
        (weight, nn.grad.conv1d_weight(x, weight.shape, seed, **settings)),
    ]:
        assert not grad.requires_grad
        assert_close((grad.conj() * value).sum(), (seed.conj() * y).sum())


def test_the_steps_of_data_parallel_give_one_call():
    layer, x, devices = nn.Linear(2, 2), ab.randn(5, 2), ["cpu", "cpu"]
    copies, shares = nn.parallel.replicate(layer, devices), nn.parallel.scatter((x,), devices)
    results = [{"y": y} for y in nn.parallel.parallel_apply(copies, shares)]
    assert_close(nn.parallel.gather(results, "cpu"), {"y": nn.parallel.data_parallel(layer, x)})
