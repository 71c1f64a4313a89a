import copy
import math
import pickle
from collections import Counter

import numpy as np
import pytest

import autobit as ab
from autobit.testing.recording import recording

N = 20_000
normal_cdf = np.vectorize(lambda x: (1 + math.erf(x / math.sqrt(2))) / 2)

DRAWS = {
    "rand": lambda **g: ab.rand(9, **g),
    "randn": lambda **g: ab.randn(9, **g),
    "randint": lambda **g: ab.randint(99, (9,), **g),
    "randperm": lambda **g: ab.randperm(30, **g),
    "rand_like": lambda **g: ab.rand_like(ab.empty(9), **g),
    "randn_like": lambda **g: ab.randn_like(ab.empty(9), **g),
    "randint_like": lambda **g: ab.randint_like(ab.empty(9), 99, **g),
    "normal": lambda **g: ab.normal(ab.ones(9), **g),
    "bernoulli": lambda **g: ab.bernoulli(ab.full((99,), 0.5), **g),
    "multinomial": lambda **g: ab.multinomial(ab.ones(30), 9, **g),
    "uniform_": lambda **g: ab.empty(9).uniform_(**g),
    "normal_": lambda **g: ab.empty(9).normal_(**g),
    "bernoulli_": lambda **g: ab.empty(99).bernoulli_(**g),
    "random_": lambda **g: ab.empty(9).random_(**g),
    "exponential_": lambda **g: ab.empty(9).exponential_(**g),
}


@pytest.fixture(autouse=True)
def seeded():
    ab.manual_seed(1)


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_generator_is_a_stream_of_its_own(draw):
    with recording() as record:
        own = draw(generator=ab.Generator().manual_seed(1))
    assert draw().tolist() == own.tolist() != draw().tolist()
    assert sum(not op.repeatable for op in record.ops) == 1 and not record.reads


def test_state_resumes_the_stream():
    # An odd count of float32 numbers leaves half of a 64-bit draw behind.
    ab.rand(3)
    state, generator = ab.get_rng_state(), ab.default_generator
    others = ab.Generator().set_state(state), copy.copy(generator)
    others += (pickle.loads(pickle.dumps(generator)),)
    expected = ab.rand(3).tolist()
    assert ab.seed() == ab.initial_seed() != 1
    ab.set_rng_state(state)
    for resumed in generator, *others:
        assert resumed.initial_seed() == 1 and ab.rand(3, generator=resumed).tolist() == expected


def test_bad_seeds_and_states():
    assert ab.manual_seed(-1).initial_seed() == 2**64 - 1
    state = ab.get_rng_state()
    for call, error in (
        (lambda: ab.manual_seed(2**64), ValueError),
        (lambda: ab.manual_seed(None), TypeError),
        (lambda: ab.set_rng_state(state.float()), TypeError),
        (lambda: ab.set_rng_state(state[1:]), RuntimeError),
        (lambda: ab.set_rng_state(state * 0), RuntimeError),
        (lambda: ab.Generator("cuda"), RuntimeError),
    ):
        with pytest.raises(error):
            call()
    assert ab.get_rng_state().tolist() == state.tolist()


@pytest.mark.parametrize(
    ("draw", "cdf"),
    [
        (lambda: ab.rand(N), lambda x: x),
        (lambda: ab.rand(N, dtype=ab.float16), lambda x: x),
        (lambda: ab.rand(N, dtype=ab.complex64).imag, lambda x: x),
        (lambda: ab.empty(N).neg_view().uniform_(-1, 3), lambda x: (x + 1) / 4),
        (lambda: ab.randn(N), normal_cdf),
        (lambda: ab.randn(N, dtype=ab.float16), normal_cdf),
        (lambda: ab.randn(N, dtype=ab.complex128).imag, lambda x: normal_cdf(x * math.sqrt(2))),
        (lambda: ab.normal(ab.ones(N), ab.tensor(3.0)), lambda x: normal_cdf((x - 1) / 3)),
        (lambda: ab.normal(1.0, ab.tensor(3.0), (N,)), lambda x: normal_cdf((x - 1) / 3)),
        (lambda: ab.empty(N).normal_(2, 0.5), lambda x: normal_cdf((x - 2) * 2)),
        (lambda: ab.empty(N).exponential_(3), lambda x: 1 - np.exp(-3 * x)),
    ],
)
def test_continuous_distributions(draw, cdf):
    # Kolmogorov's test, which a right sampler fails for one seed in 1,500.
    quantiles = cdf(np.sort(draw().double().numpy()))
    assert np.abs(quantiles - np.arange(N) / N).max() < 2 / math.sqrt(N)


@pytest.mark.parametrize(
    ("draw", "chances"),
    [
        (lambda: ab.randint(-1, 2, (N,)), dict.fromkeys([-1, 0, 1], 1 / 3)),
        (lambda: ab.empty(N).random_(2), {0: 0.5, 1: 0.5}),
        (lambda: ab.empty(N, dtype=ab.bool).random_(), {0: 0.5, 1: 0.5}),
        (lambda: ab.empty(N, dtype=ab.int8).random_(126, None), {126: 0.5, 127: 0.5}),
        (lambda: ab.empty(N).bernoulli_(0.2), {0: 0.8, 1: 0.2}),
        (lambda: ab.bernoulli(ab.full((N,), 0.7)), {0: 0.3, 1: 0.7}),
        (lambda: ab.multinomial(ab.tensor([1.0, 0, 3, 0]), N, True), {0: 0.25, 2: 0.75}),
        # The second of two draws: category j follows i with chance w[j] / (6 - w[i]).
        (
            lambda: ab.multinomial(ab.tensor([1.0, 2, 3]).expand(N, 3), 2)[:, 1],
            {0: 0.25, 1: 0.4, 2: 0.35},
        ),
    ],
)
def test_discrete_distributions(draw, chances):
    shares = {value: count / N for value, count in Counter(draw().tolist()).items()}
    assert shares == pytest.approx(chances, abs=2 / math.sqrt(N))


def test_the_upper_bound_is_never_reached():
    assert ab.rand(N, dtype=ab.float16).numpy().max() == 1 - 2**-11
    assert ab.empty(N).uniform_(2**23, 2**23 + 2).numpy().max() == 2**23 + 1


@pytest.mark.parametrize("like", [ab.rand_like, ab.randn_like])
def test_any_memory_order_is_filled(like):
    image = ab.empty(2, 3, 4, 5, dtype=ab.complex64, memory_format=ab.channels_last)
    drawn = like(image).permute(0, 2, 3, 1)
    ab.manual_seed(1)
    assert drawn.tolist() == like(drawn).tolist()


def test_randperm_is_a_permutation():
    assert sorted(ab.randperm(50).tolist()) == list(range(50))


def test_a_sample_has_zero_gradient():
    x = ab.full((3,), 0.5, requires_grad=True)
    (ab.normal(x, x) + ab.bernoulli(x) + (x * 2).uniform_()).sum().backward()
    assert x.grad.tolist() == [0, 0, 0]
