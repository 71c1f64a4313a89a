"""Results that fit their dtype, at sizes and in forms that the generated check does not reach."""

import numpy as np
import pytest
from scipy import special

import autobit as ab
import autobit.nn.functional as F
from autobit import nn

INF = float("inf")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def standardized(x, axis, centred=True):
    x = x - x.mean(axis, keepdims=True) if centred else x
    return x / np.sqrt((x * x).mean(axis, keepdims=True))


@pytest.mark.parametrize("size", [1e18, 1e25, 1e36])
@pytest.mark.parametrize(
    ("norm", "axis", "centred"),
    [
        (lambda x: F.layer_norm(x, (700,)), 1, True),
        (lambda x: F.rms_norm(x, (700,)), 1, False),
        (lambda x: F.group_norm(x, 1), 1, True),
        (lambda x: F.instance_norm(x[None])[0], 1, True),
        (lambda x: F.batch_norm(x, None, None, training=True), 0, True),
    ],
    ids=["layer", "rms", "group", "instance", "batch"],
)
def test_norm_layers_of_values_whose_squares_overflow(norm, axis, centred, size):
    def step(x, seed):
        y, pull_back = ab.func.vjp(norm, x)
        return y, pull_back(seed)[0]

    x, seed = noise(8, 700), noise(8, 700, seed=1)
    wide, direction = x.astype(float), noise(8, 700, seed=2).astype(float)
    above, below = (standardized(wide + h * direction, axis, centred) for h in (1e-6, -1e-6))
    compiled = ab.compile(step, fullgraph=True)
    compiled(ab.tensor(x), ab.tensor(seed))
    for function in step, compiled:
        y, grad = function(ab.tensor(x) * size, ab.tensor(seed))
        np.testing.assert_allclose(y.numpy(), standardized(wide, axis, centred), atol=1e-5)
        slope = (grad.double().numpy() * size * direction).sum()
        assert slope == pytest.approx(((above - below) * seed).sum() / 2e-6, rel=1e-4)


def test_half_precision_losses_whose_terms_do_not_fit():
    x = ab.zeros(1000, dtype=ab.float16)
    x[0] = 1000
    assert F.mse_loss(x, ab.zeros_like(x)).item() == 1000
    many = ab.ones(70_000, dtype=ab.float16)
    assert F.l1_loss(many, -many, weight=many).item() == 2


def test_cross_entropy_whose_total_overflows():
    logits, labels = ab.tensor([[0, -1e38]]).expand(100, 2), ab.ones(100, dtype=ab.int64)
    assert F.cross_entropy(logits, labels).item() == pytest.approx(1e38, rel=1e-5)
    masked = ab.tensor([[0] + [-3e38] * 9])
    smoothed = F.cross_entropy(masked, ab.tensor([0]), label_smoothing=0.1)
    assert smoothed.item() == pytest.approx(0.09 * 3e38, rel=1e-5)


@pytest.mark.parametrize("log_target", [False, True])
def test_kl_div_of_a_class_that_both_rule_out(log_target):
    x = ab.tensor([np.log(0.25), np.log(0.75), -INF], requires_grad=True)
    target = ab.tensor([0.5, 0.5, 0], dtype=x.dtype)
    loss = F.kl_div(x, target.log() if log_target else target, None, None, "sum", log_target)
    assert loss.item() == pytest.approx(special.rel_entr([0.5, 0.5], [0.25, 0.75]).sum())
    np.testing.assert_allclose(ab.autograd.grad(loss, x)[0].numpy(), [-0.5, -0.5, 0])


def test_an_infinite_logit_on_the_side_of_its_label_costs_nothing():
    x = ab.tensor([[INF, -INF]], requires_grad=True)
    loss = F.multilabel_soft_margin_loss(x, ab.tensor([[1.0, 0]]))
    loss = loss + F.poisson_nll_loss(x[:, 1], ab.zeros(1))
    assert loss.item() == 0
    assert not ab.autograd.grad(loss, x)[0].any()


def test_lp_pool_has_no_tangent_in_a_window_of_zeros():
    x = ab.tensor([[0.0, 0, 3, 4]])
    tangent = ab.func.jvp(lambda x: F.lp_pool1d(x, 2, 2), (x,), (ab.ones_like(x),))[1]
    np.testing.assert_allclose(tangent.numpy(), [[0, 7 / 5]], rtol=1e-6)


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_cdist_by_a_product_of_squares_that_do_not_fit(size):
    x, y = noise(30, 3), noise(4, 3, seed=1)
    expected = np.linalg.norm(x[:, None].astype(float) - y, axis=-1) * size
    found = ab.cdist(ab.tensor(x) * size, ab.tensor(y) * size)
    np.testing.assert_allclose(found.numpy(), expected, rtol=1e-5)


@pytest.mark.parametrize(("dtype", "size"), [(ab.float16, 1e4), (ab.float32, 1e25)])
def test_clipping_a_gradient_whose_squares_overflow(dtype, size):
    weight = nn.Parameter(ab.zeros(100, dtype=dtype))
    weight.grad = ab.full_like(weight, size)
    assert nn.utils.clip_grad_norm_([weight], 1).dtype is dtype
    np.testing.assert_allclose(weight.grad.numpy(), 0.1, rtol=2e-3)


@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_weight_norm_ignores_the_length_of_its_direction(size):
    layer = nn.utils.weight_norm(nn.Linear(2, 1, bias=False))
    with ab.no_grad():
        layer.weight_v.copy_(ab.tensor([[3.0, 4]]) * size)
        layer.weight_g.fill_(1 / size)
    np.testing.assert_allclose(layer(ab.eye(2)).detach().numpy() * size, [[0.6], [0.8]], rtol=1e-6)


def test_spectral_norm_of_a_weight_whose_squares_overflow():
    layer = nn.Linear(2, 2, bias=False)
    layer.weight = nn.Parameter(ab.tensor([[4e30, 0], [0, 1e30]]))
    nn.utils.spectral_norm(layer, n_power_iterations=20)
    np.testing.assert_allclose(layer(ab.eye(2)).detach().numpy(), np.diag([1, 0.25]), rtol=1e-6)
