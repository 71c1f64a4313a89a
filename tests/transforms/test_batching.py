"""Ops run on a whole batch. The generated checks hold each one to a loop on a single level."""

import pytest

import autobit as ab
from autobit import nn
from autobit.func import functional_call, grad, vmap
from autobit.nn import functional as F
from autobit.testing import assert_close
from autobit.testing.recording import recording


def cnn(size):
    model = nn.Sequential(
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.Conv2d(2, 4, 3, padding=1, padding_mode="reflect"),
        nn.GroupNorm(2, 4),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(4, 6, 3, padding=1, groups=2),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(24, 3),
    )
    return model, ab.randn(size, 2, 4, 4, dtype=ab.float64)


def embedding(size):
    return nn.Sequential(nn.Embedding(9, 4), nn.Flatten(), nn.Linear(20, 3)), ab.randint(
        9, (size, 5)
    )


def transformer(size):
    layer = nn.TransformerEncoderLayer(4, 2, 8, dropout=0, activation="gelu", batch_first=True)
    model = nn.Sequential(nn.Embedding(9, 4), layer, nn.Flatten(), nn.Linear(20, 3))
    return model, ab.randint(9, (size, 5))


def per_sample_job(build, size):
    model, x = build(size)
    params = {name: p.detach() for name, p in model.double().named_parameters()}

    def loss(params, x, label):
        return F.cross_entropy(functional_call(model, params, x[None]), label[None])

    return grad(loss), params, x, ab.randint(3, (size,))


@pytest.mark.parametrize("build", [cnn, embedding, transformer])
def test_per_sample_gradients_take_no_more_kernels_for_more_samples(build):
    names = []
    for size in 2, 7:
        gradient, params, x, labels = per_sample_job(build, size)
        with recording() as record:
            found = vmap(gradient, (None, 0, 0))(params, x, labels)
        names.append([op.name for op in record.ops])
        for n in range(size):
            own = {name: batch[n] for name, batch in found.items()}
            assert_close(own, gradient(params, x[n], labels[n]))
    assert names[0] == names[1]


@pytest.mark.slow
def test_per_sample_gradients_of_a_cnn_compile():
    gradient, params, *batch = per_sample_job(cnn, 5)
    each = vmap(gradient, (None, 0, 0))
    compiled = ab.compile(each, fullgraph=True)
    for _ in range(3):
        batch[0] = ab.randn_like(batch[0])
        assert_close(compiled(params, *batch), each(params, *batch))


def test_filter_gradients_of_samples_that_take_several_blocks():
    weight, xs = ab.randn(4, 2, 3, 3, dtype=ab.float64), ab.randn(5, 4, 24, 24, dtype=ab.float64)
    found = vmap(grad(lambda w, x: F.conv2d(x, w, groups=2).sum()), (None, 0))(weight, xs)
    totals = xs.unfold(2, 22, 1).unfold(3, 22, 1).sum((-1, -2))
    assert_close(found, totals.unflatten(1, (2, 2)).repeat_interleave(2, 1))


@pytest.mark.parametrize("count", [3, 100])
def test_searching_short_and_long_rows(count):
    edges, values = ab.randn(4, 9).sort().values, ab.randn(4, count)
    expected = (edges[:, None] < values[..., None]).sum(-1)
    assert_close(vmap(ab.searchsorted)(edges, values), expected)


def of_first(function):
    return grad(lambda x, y: function(x, y).sin().sum())


PAIRS = {
    "conv": lambda x, y: F.conv1d(x[None], y[:, None], padding=1, groups=3),
    "conv_weight": of_first(lambda x, y: F.conv1d(y[None], x[None], padding=1)),
    "conv_input": of_first(lambda x, y: F.conv1d(x[None], y[None], padding=1)),
    "pool": of_first(lambda x, y: F.max_pool1d(x + y, 2, 1)),
    "solve": lambda x, y: ab.linalg.solve(x, ab.stack([y, y.T])),
    "solve_info": lambda x, y: ab.linalg.solve_ex(x, ab.stack([y, y.T])).info,
    "solve_triangular": lambda x, y: ab.linalg.solve_triangular(x, y, upper=True),
    "values_alone": lambda x, y: ab.linalg.svdvals(x) + ab.linalg.eigvalsh(y),
    "searchsorted": lambda x, y: ab.searchsorted(x.flatten().sort().values, y),
    "sort_of_a_number": lambda x, y: x[0, 0].sort().indices + y[0, 0].topk(1).values,
    "argmax_of_all": lambda x, y: (x * y).T.argmax(keepdim=True),
    "median": of_first(lambda x, y: (x * y).median()),
    "scatter": lambda x, y: x.scatter_reduce(0, y.argsort(0) // 2, y, "amax"),
    "unfold": of_first(lambda x, y: (x * y).unfold(1, 2, 1)),
}


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("sizes", [(2, 4), (1, 1)])
def test_each_operand_on_a_level_of_its_own(name, sizes):
    ab.manual_seed(0)
    f, (xs, ys) = PAIRS[name], [ab.randn(n, 3, 3, dtype=ab.float64) for n in sizes]
    expected = ab.stack([ab.stack([f(x, y) for y in ys]) for x in xs])
    assert_close(vmap(vmap(f, (None, 0)), (0, None))(xs, ys), expected)
    assert_close(vmap(vmap(f, (0, None)), (None, 0))(xs, ys), expected.transpose(0, 1))


@pytest.mark.parametrize("name", [name for name in PAIRS if not name.startswith("conv")])
def test_a_batch_of_no_samples(name):
    one, none = ab.eye(3), ab.empty(0, 3, 3)
    assert vmap(PAIRS[name])(none, none).shape == (0, *PAIRS[name](one, one).shape)


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: ab.randperm(5),
        lambda x: ab.poisson(x * 9),
        lambda x: ab.binomial(ab.full((3,), 9.0), x),
        lambda x: ab.multinomial(x, 2),
        lambda x: ab.distributions.Gamma(x, 1.0).sample(),
    ],
)
def test_a_batch_draws_what_a_loop_draws(draw):
    xs = ab.rand(4, 3)
    ab.manual_seed(1)
    expected = ab.stack([draw(x) for x in xs])
    ab.manual_seed(1)
    assert_close(vmap(draw, randomness="different")(xs), expected, rtol=0, atol=0)


def bags(offsets):
    return F.embedding_bag(ab.arange(3), ab.eye(3), offsets.long())


@pytest.mark.parametrize(
    ("function", "bad", "error", "words"),
    [
        (lambda x: ab.linalg.cholesky((x + 1).diag()), [1, -5], RuntimeError, "positive-definite"),
        (lambda x: ab.distributions.Normal(0, x + 1).mean, [1, -5], ValueError, "holds -4"),
        (lambda x: F.binary_cross_entropy(x, x), [0, 3], RuntimeError, "3"),
        (lambda x: ab.ones(2)[x.long()], [0, 2], IndexError, "out of bounds"),
        (bags, [1, 2], RuntimeError, "start at 0"),
    ],
)
@pytest.mark.parametrize("compiles", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_one_bad_sample_fails_the_batch(function, bad, error, words, compiles):
    each = ab.compile(vmap(function), fullgraph=True) if compiles else vmap(function)
    good = ab.tensor([[0.0, 1.0], [0.0, 0.0], [0.0, 1.0]])
    for _ in range(3):
        assert_close(each(good), ab.stack([function(x) for x in good]))
    good[1] = ab.tensor(bad)
    with pytest.raises(error, match=words):
        each(good)
