"""What the generated check of the meta device cannot show: vast sizes, and mixed devices."""

import pytest

import autobit
from autobit import distributions as d, linalg
from autobit.nn import functional as F
from autobit.nn.utils import clip_grad_norm_, rnn

# A vector of this length has 8 TiB of indices, so no table of them can be built on the host.
N = 2**40
SIDE = 2**20


def meta(*shape, dtype=autobit.float32):
    return autobit.empty(shape, dtype=dtype, device="meta", requires_grad=dtype.is_floating_point)


def labels(*shape):
    return meta(*shape, dtype=autobit.int64)


def mask(*shape):
    return meta(*shape, dtype=autobit.bool)


VAST = {
    "gather": (lambda x: x.gather(1, labels(N, 1)), (N, 2), (N, 1)),
    "scatter": (lambda x: x.scatter(1, labels(N, 2), x), (N, 2), (N, 2)),
    "masked_scatter": (lambda x: x.masked_scatter(mask(N), x), (N,), (N,)),
    "sort": (lambda x: x.sort().values, (2, N), (2, N)),
    "quantile": (lambda x: x.quantile(0.5, 1), (2, N), (2,)),
    "cumprod": (lambda x: x.cumprod(0), (N,), (N,)),
    "combinations": (autobit.combinations, (SIDE,), (SIDE * (SIDE - 1) // 2, 2)),
    "pdist": (F.pdist, (SIDE, 2), (SIDE * (SIDE - 1) // 2,)),
    "cross_entropy": (lambda x: F.cross_entropy(x, labels(2)), (2, N), ()),
    "multi_margin": (lambda x: F.multi_margin_loss(x, labels(2)), (2, N), ()),
    "ctc": (lambda x: F.ctc_loss(x, labels(2, 9), [N, N], [9, 9]), (N, 2, 5), ()),
    "embedding_bag": (lambda x: F.embedding_bag(labels(N, 2), x, mode="max"), (N, 3), (N, 3)),
    "dropout": (F.dropout, (N,), (N,)),
    "attention": (
        lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
        (1, SIDE, 4),
        (1, SIDE, 4),
    ),
    "conv": (lambda x: F.conv2d(x, meta(2, 1, 3, 3), padding=1), (1, 1, SIDE, SIDE), None),
    "max_pool": (lambda x: F.max_pool2d(x, 3, 1, 1), (1, 2, SIDE, SIDE), None),
    "avg_pool": (lambda x: F.avg_pool2d(x, 3, 1, 1, False, False), (1, 2, SIDE, SIDE), None),
    "adaptive_max": (lambda x: F.adaptive_max_pool2d(x, SIDE), (1, 2, SIDE + 1, SIDE + 1), None),
    "adaptive_avg": (lambda x: F.adaptive_avg_pool2d(x, SIDE), (1, 2, SIDE + 1, SIDE + 1), None),
    "nearest": (lambda x: F.interpolate(x, N), (1, 2, 3), (1, 2, N)),
    "linear": (lambda x: F.interpolate(x, N, mode="linear"), (1, 2, 3), (1, 2, N)),
    "fold": (lambda x: F.fold(x, SIDE, 1), (1, 2, N), None),
    "affine_grid": (
        lambda x: F.affine_grid(x, (1, 1, SIDE, SIDE), False),
        (1, 2, 3),
        (1, SIDE, SIDE, 2),
    ),
    "istft": (lambda x: autobit.istft(x.stft(8, return_complex=True), 8), (N,), (N,)),
    "inv": (linalg.inv, (SIDE, SIDE), (SIDE, SIDE)),
    "lu": (lambda x: linalg.lu(x).L, (SIDE, SIDE), (SIDE, SIDE)),
    "svd": (lambda x: linalg.svd(x).U, (SIDE, SIDE), (SIDE, SIDE)),
    "cov": (lambda x: autobit.cov(x, fweights=labels(N)), (2, N), (2, 2)),
}


@pytest.mark.parametrize("name", VAST)
def test_vast_operands_run_forward_and_backward(name):
    function, given, expected = VAST[name]
    x = meta(*given)
    result = function(x)
    assert result.is_meta
    assert result.shape == ((1, 2, SIDE, SIDE) if expected is None else expected)
    result.sum().backward()
    assert x.grad.is_meta
    assert x.grad.shape == given


def test_vast_histogram():
    assert autobit.histogram(meta(5), N).hist.shape == (N,)


def test_indices_and_masks_may_stay_on_the_cpu():
    x, rows = meta(3, 4).clone(), autobit.tensor([True, False, True])
    index = autobit.zeros(3, 2, dtype=autobit.int64)
    x[rows] = 1
    x[rows] = meta(2, 4)
    results = [x[rows], x[[0, 2]], x[True], x.gather(1, index), F.embedding(index, x)]
    results.append(x.scatter_reduce(1, index, x, "amax"))
    assert [y.shape for y in results] == [(2, 4), (2, 4), (1, 3, 4), (3, 2), (3, 2, 4), (3, 4)]
    assert all(y.is_meta for y in results)
    assert autobit.autograd.grad(sum(y.sum() for y in results), x)[0].is_meta


def test_only_indices_may_stay_on_the_cpu():
    counts = autobit.ones(3, 4, dtype=autobit.int64)
    with pytest.raises(RuntimeError, match="same device"):
        counts[labels(2)]
    with pytest.raises(RuntimeError, match="same device"):
        labels(3, 4).index_add(0, labels(3), counts)
    with pytest.raises(RuntimeError, match="same device"):
        counts[labels(2)] = 0


def test_a_write_through_a_mask_needs_no_count():
    x, values = meta(5, 3, 4).clone(), meta(5, 2, 4)
    x[:, mask(3)] = values
    x.sum().backward()
    assert values.grad.shape == (5, 2, 4)
    with pytest.raises(RuntimeError, match="shape mismatch"):
        x[:, mask(3)] = meta(5, 4, 4)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: meta(0, 2)[labels(1)], IndexError, "size 0"),
        (lambda: meta(0, 2).index_add(0, labels(1), meta(1, 2)), IndexError, "size 0"),
        (lambda: meta(3).histc(4, 2, 1), RuntimeError, "in order"),
        (lambda: meta(3)[mask(3)], NotImplementedError, "depends on values"),
        (
            lambda: linalg.lstsq(meta(3, 2), meta(3), driver="gelsd"),
            NotImplementedError,
            "residuals",
        ),
        (lambda: meta(3)[labels()], NotImplementedError, "needs the values"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_packed_sequence_keeps_its_counts_on_the_cpu():
    with autobit.device("meta"):
        packed = rnn.pack_padded_sequence(meta(4, 3, 2), [2, 4, 1], enforce_sorted=False)
        padded, lengths = rnn.pad_packed_sequence(packed)
    assert (packed.data.shape, packed.batch_sizes.tolist()) == ((7, 2), [3, 2, 1, 1])
    assert (padded.is_meta, padded.shape, lengths.tolist()) == (True, (4, 3, 2), [2, 4, 1])
    with pytest.raises(NotImplementedError, match="meta"):
        packed.cpu()


def test_clipping_has_no_norm_to_find_fault_with():
    x = meta(N)
    x.sum().backward()
    assert clip_grad_norm_([x], 1.0, error_if_nonfinite=True).is_meta


DISTRIBUTIONS = [
    *(d.Bernoulli, d.Categorical, d.Dirichlet, d.Exponential, d.OneHotCategorical, d.Poisson),
    *(lambda x, kind=kind: kind(x, 2.0) for kind in (d.Beta, d.Gamma, d.Laplace, d.LogNormal)),
    lambda x: d.Normal(0.0, x),
    lambda x: d.Uniform(x, 2.0),
    lambda x: d.Independent(d.Normal(x, x), 1),
    lambda x: d.MultivariateNormal(x, x.diag_embed()),
    lambda x: d.MultivariateNormal(x, precision_matrix=x.diag_embed()),
    lambda x: d.MixtureSameFamily(d.Categorical(x), d.Normal(x, x)),
    lambda x: d.TransformedDistribution(d.Normal(x, x), [d.AffineTransform(1.0, 2.0)]),
]


def statistics(make, x):
    distribution = make(x)
    drawn = distribution.sample((4,))
    found = [drawn, distribution.log_prob(drawn)]
    for ask in (
        lambda: distribution.mean,
        lambda: distribution.mode,
        lambda: distribution.variance,
        lambda: distribution.cdf(drawn).detach(),
        lambda: d.kl_divergence(distribution, distribution),
        distribution.entropy,
        distribution.enumerate_support,
        distribution.rsample,
    ):
        try:
            found.append(ask())
        except NotImplementedError as error:
            assert "meta" not in str(error)
    found += autobit.autograd.grad(sum(y.sum() for y in found if y.requires_grad), x)
    assert {y.device for y in found} == {x.device}
    return [(y.dtype, y.shape) for y in found]


@pytest.mark.parametrize("make", DISTRIBUTIONS)
def test_distributions_follow_their_parameters(make):
    x = autobit.full((2, 3), 0.5, requires_grad=True)
    with autobit.device("meta"):
        expected = statistics(make, x)
    assert statistics(make, meta(2, 3)) == expected
