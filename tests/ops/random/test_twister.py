"""PyTorch's numbers, against the published algorithms on Python's own Mersenne Twister."""

import copy
import math
import pickle
import random
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import autobit
from autobit.distributions.standard_gamma import standard_gamma
from autobit.nn import functional as F, init
from autobit.ops.random import generator as generators
from autobit.ops.random.from_tensors import rrelu_slopes
from autobit.ops.random.twister import Twister
from autobit.targets.numpy.twister_words import Words
from autobit.utils.checkpoint import checkpoint
from autobit.utils.data import DataLoader

from ...stream.observing import deferred


@pytest.fixture(autouse=True)
def _as_pytorch(monkeypatch):
    monkeypatch.setattr(generators, "_seeded_kind", generators._seeded_kind)
    monkeypatch.setattr(Words, "drawn", 0)
    monkeypatch.setattr(Twister, "_sampled", 0)
    generators.follow_pytorch()
    yield
    monkeypatch.undo()
    autobit.seed()


def first_state(seed):
    """Matsumoto and Nishimura's of 2002."""
    key = [seed]
    for n in range(1, 624):
        key.append((1812433253 * (key[-1] ^ key[-1] >> 30) + n) % 2**32)
    return key


class Reference:
    def __init__(self, seed):
        autobit.manual_seed(seed)
        self.twister = random.Random()
        self.twister.setstate((3, (*first_state(seed), 624), None))

    def word(self):
        return self.twister.getrandbits(32)

    def wide(self):
        return self.word() << 32 | self.word()

    def singles(self, count):
        return np.array([self.word() % 2**24 / 2**24 for _ in range(count)])

    def doubles(self, count):
        return np.array([self.wide() % 2**53 / 2**53 for _ in range(count)])

    def pair(self):
        turn, share = self.doubles(2)
        z = math.sqrt(-2 * math.log(1 - share)) * np.exp(2j * math.pi * turn)
        return [z.real, z.imag]

    def block(self, fractions):
        radii, turns = fractions(16).reshape(2, 8)
        z = np.sqrt(-2 * np.log(1 - radii)) * np.exp(2j * math.pi * turns)
        return [*z.real, *z.imag]

    def is_in_step(self):
        return autobit.randint(2**27, ()).item() == self.word() % 2**27


@pytest.mark.parametrize("is_generated", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("size", [1, 301, 623, 1250, 16391])
def test_uniform_numbers_masks_and_shuffles(size, is_generated):
    Words.drawn = 2**40 if is_generated else -(2**40)
    stream = Reference(size)
    assert autobit.rand(size).tolist() == list(stream.singles(size))
    assert autobit.rand(size, dtype=autobit.float64).tolist() == list(stream.doubles(size))
    assert (F.dropout(autobit.ones(size), 0.3) > 0).tolist() == list(stream.doubles(size) < 0.7)
    for count, word in (2**28 - 1, stream.word), (2**28, stream.wide):
        expected = [word() % count - 5 for _ in range(size)]
        assert autobit.randint(-5, count - 5, (size,)).tolist() == expected
    unbounded = autobit.empty(size, dtype=autobit.int32).random_()
    assert unbounded.tolist() == [stream.word() % 2**31 for _ in range(size)]
    order = list(range(size))
    for n in range(size - 1):
        other = n + stream.word() % (size - n)
        order[n], order[other] = order[other], order[n]
    assert autobit.randperm(size).tolist() == order
    assert stream.is_in_step()


def test_a_target_is_filled_in_the_order_of_its_memory():
    stream = Reference(1)
    assert autobit.empty(3, 4).T.uniform_().T.flatten().tolist() == list(stream.singles(12))
    kept = F.dropout(autobit.ones(3, 4).T, 0.5).T.flatten() > 0
    assert kept.tolist() == list(stream.doubles(12) < 0.5)
    coins = autobit.full((3, 4), 0.5).T.bernoulli().flatten()
    assert coins.tolist() == list(stream.singles(12) < 0.5)


def test_few_or_scattered_normal_numbers_come_in_pairs_whose_second_waits():
    stream = Reference(2)
    actual = [*autobit.randn(3), *autobit.empty(40)[::2].normal_(), *autobit.randn(1)]
    expected = [x for _ in range(12) for x in stream.pair()]
    np.testing.assert_allclose(autobit.stack(actual).numpy(), expected, rtol=1e-6)
    assert stream.is_in_step()


@pytest.mark.parametrize("size", [16, 37, 16387])
@pytest.mark.parametrize("dtype", [autobit.float32, autobit.float64, autobit.float16])
def test_more_normal_numbers_come_in_blocks(size, dtype):
    stream = Reference(3)
    fractions = stream.doubles if dtype is autobit.float64 else stream.singles
    expected = [x for _ in range(size // 16) for x in stream.block(fractions)]
    if size % 16:
        fractions(0 if dtype is autobit.float16 else size % 16)
        expected[size - 16 :] = stream.block(fractions)
    tolerance = {autobit.float16: 2e-3, autobit.float32: 4e-6, autobit.float64: 1e-14}[dtype]
    actual = autobit.randn(size, dtype=dtype).tolist()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
    assert stream.is_in_step()


T = autobit.tensor
# Recorded from PyTorch 2.13 after manual_seed(0): the values, and then randint(1000, ()).
RECORDED = [
    (lambda: autobit.rand(3), [0.496257, 0.768222, 0.088477], 760),
    (lambda: autobit.randn(3), [1.540996, -0.293429, -2.178789], 497),
    (lambda: autobit.randn(20)[[0, 8, 19]], [-1.12584, 0.468096, 0.053737], 822),
    (lambda: autobit.poisson(T([0, 2, 7, 30, 500.0])), [0, 6, 7, 29, 479], 711),
    (
        lambda: autobit.binomial(T([5, 20, 100, 900.0]), T([0.3, 0.9, 0.4, 0.8])),
        [3, 18, 38, 728],
        391,
    ),
    (lambda: standard_gamma(T([0.3, 1, 9])), [6e-06, 0.118984, 9.147443], 56),
    (lambda: autobit.arange(6.0).multinomial(3), [4, 2, 5], 756),
    (lambda: autobit.arange(6.0).multinomial(5, True), [5, 5, 4, 5, 4], 101),
    (lambda: autobit.ones(4, 6).multinomial(1, True).flatten(), [2, 5, 5, 4], 782),
    (lambda: init.trunc_normal_(autobit.empty(3), 0, 1, 0, 2), [1.540996, 0.838026, 0.182036], 824),
    (lambda: init.trunc_normal_(autobit.empty(3), 0, 1, 2, 3), [2.496257, 2.168859, 2.088477], 794),
    (lambda: next(iter(DataLoader(range(9), 4, True))), [3, 4, 0, 5], 963),
    (lambda: autobit.empty(3).geometric_(0.2), [1, 2, 4], 427),
    (lambda: rrelu_slopes(T([-1.0, 1, -1]), 0, 1)[::2], [0.970053, 0.70782], 963),
]


@pytest.mark.parametrize(("draw", "values", "following"), RECORDED)
def test_numbers_recorded_from_pytorch(draw, values, following):
    autobit.manual_seed(0)
    np.testing.assert_allclose(draw().tolist(), values, rtol=2**-23, atol=5e-7)
    assert autobit.randint(1000, ()).item() == following


SAMPLERS = [
    (autobit.poisson, stats.poisson, [3]),
    (autobit.poisson, stats.poisson, [40]),
    (autobit.binomial, stats.binom, [12, 0.7]),
    (autobit.binomial, stats.binom, [90, 0.4]),
    (autobit.binomial, stats.binom, [1e15, 0.4]),
    (standard_gamma, stats.gamma, [0.4]),
    (standard_gamma, stats.gamma, [5]),
]


@pytest.mark.slow
@pytest.mark.parametrize(("draw", "law", "parameters"), SAMPLERS)
def test_samplers_that_reject_follow_their_laws_alike_in_python_and_compiled(draw, law, parameters):
    results, given = [], [autobit.full((3000,), x, dtype=autobit.float64) for x in parameters]
    for Twister._sampled in 0, 2**40:
        autobit.manual_seed(0)
        results.append([*draw(*given).tolist(), autobit.randn(1).item()])
    assert results[0] == results[1]
    samples, law = np.array(results[0][:-1]), law(*parameters)
    for point in law.mean() + law.std() * np.array([-0.6, 0, 1, 2]):
        assert abs((samples <= point).mean() - law.cdf(point)) < 0.03


def test_the_state_has_pytorchs_bytes():
    """The head, the tail and the next numbers are recorded from PyTorch 2.13."""
    stream = Reference(7)
    stream.singles(8)
    head = bytes.fromhex("070000000000000069020000010000000800000000000000")
    tail = bytes(8) + bytes.fromhex("b6f27c655ad4f1bf") + bytes(8) + b"\1" + bytes(15)
    state = head + struct.pack("<624Q", *stream.twister.getstate()[1][:624]) + tail
    autobit.randn(3)
    assert autobit.get_rng_state().numpy().tobytes() == state
    generator = autobit.Generator().set_state(T(list(state), dtype=autobit.uint8))
    for each in copy.deepcopy(generator), pickle.loads(pickle.dumps(generator)), generator:
        assert each.initial_seed() == 7
        assert autobit.randn(1, dtype=autobit.float64, generator=each) == -1.1143440212610307
        assert autobit.rand(1, generator=each) == 0.36531615257263184


@pytest.mark.parametrize("damage", [slice(8, 12), slice(12, 16), slice(16, 24), slice(24, 5016)])
def test_a_damaged_state_is_refused(damage):
    stream = Reference(0)
    assert stream.is_in_step()
    state = autobit.get_rng_state()
    state[damage] = 0
    with pytest.raises(RuntimeError, match="invalid"):
        autobit.set_rng_state(state)
    assert stream.is_in_step()


def test_a_state_keeps_its_kind_and_a_seed_takes_that_of_the_process(monkeypatch):
    assert autobit.Generator().initial_seed() == 67280421310721
    twisters = autobit.manual_seed(4).get_state()
    with monkeypatch.context() as patch:
        patch.setattr(generators, "_seeded_kind", generators.Pcg)
        pcgs = autobit.manual_seed(4).get_state()
        stream = Reference(4)
        autobit.set_rng_state(twisters)
        assert stream.is_in_step()
    autobit.set_rng_state(pcgs)
    assert autobit.rand(3).tolist() == np.random.default_rng(4).random(3, "f").tolist()
    assert Reference(4).is_in_step()


def noisy(x):
    return F.dropout(x, 0.4) * autobit.rand(5) + autobit.randn(5)


def expected_noise(stream, calls):
    spare = []
    for _ in range(calls):
        scaled = (stream.doubles(5) < 0.6) / 0.6 * stream.singles(5)
        while len(spare) < 5:
            spare += stream.pair()
        yield scaled, scaled + spare[:5]
        spare = spare[5:]


@pytest.mark.parametrize(
    "wrap", [lambda f: f, lambda f: lambda x: checkpoint(f, x)], ids=["plain", "checkpoint"]
)
def test_a_deferred_loop_draws_at_each_call(wrap):
    with deferred("always"):
        stream, x = Reference(5), autobit.ones(5, requires_grad=True)
        for slope, value in expected_noise(stream, 6):
            x.grad, y = None, wrap(noisy)(x)
            y.sum().backward()
            np.testing.assert_allclose([x.grad.tolist(), y.tolist()], [slope, value], atol=1e-6)
        assert stream.is_in_step()


def test_a_compiled_function_follows_the_kind_of_the_generator():
    compiled, x = autobit.compile(noisy, fullgraph=True), autobit.ones(5)
    pcgs = T(list(generators.Pcg(0).packed(0)), dtype=autobit.uint8)
    autobit.set_rng_state(pcgs)
    for _ in range(3):
        compiled(x)
    for _, value in expected_noise(Reference(6), 4):
        np.testing.assert_allclose(compiled(x).tolist(), value, atol=1e-6)


def test_vmap_and_fork_rng():
    stream = Reference(8)
    with autobit.random.fork_rng():
        autobit.randn(3)
    rows = autobit.vmap(lambda x: F.dropout(x) > 0, randomness="different")(autobit.ones(3, 4))
    assert rows.flatten().tolist() == list(stream.doubles(12) < 0.5)
    np.testing.assert_allclose(autobit.randn(2).tolist(), stream.pair(), rtol=1e-6)


def test_threads_share_out_the_words():
    stream = Reference(9)
    with ThreadPoolExecutor(3) as pool:
        drawn = list(pool.map(lambda _: autobit.rand(300), range(12)))
    assert autobit.cat(drawn).sort().values.tolist() == sorted(stream.singles(3600))
