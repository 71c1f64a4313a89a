"""Generated gathers, scatters and max pooling, against NumPy."""

import os

import numpy as np
import pytest

import autobit
import autobit.nn.functional as F
from autobit.ir.statements import Check
from autobit.testing.checks.disguises import column_major, twin
from autobit.testing.samples import shown

ROUNDS = int(os.environ.get("AUTOBIT_SWEEP_ROUNDS", "1"))


@pytest.mark.parametrize("dtype", ["float32", "complex128", "int8"])
@pytest.mark.parametrize("tail", [(), (37,), (3, 5)])
def test_reads_and_writes_at_repeated_and_negative_indices(replay, dtype, tail):
    def moves(x, rows, columns, values):
        written = (x.index_put((rows, columns), values, accumulate=add) for add in (False, True))
        return x[rows, columns], *written

    rng = np.random.default_rng(0)
    x, values = (rng.integers(-3, 4, (*s, *tail)).astype(dtype) for s in ((4, 3), (5, 7)))
    rows, columns = rng.integers(-4, 4, (5, 1)), rng.integers(-3, 3, 7)
    replaced, added = x.copy(), x.copy()
    for i, j in np.ndindex(5, 7):
        replaced[rows[i, 0], columns[j]] = values[i, j]
        added[rows[i, 0], columns[j]] += values[i, j]
    arguments = [autobit.from_numpy(a) for a in (x, rows, columns, values)]
    for disguise in twin, lambda x: twin(column_major(x), 3):
        actual = replay(moves, *map(disguise, arguments))
        for got, wanted in zip(actual, (x[rows, columns], replaced, added)):
            np.testing.assert_array_equal(shown(got), wanted, strict=True)


def test_two_threads_lose_no_addition(replay):
    rng = np.random.default_rng(0)
    index, values = rng.integers(0, 3, 4000), rng.integers(-3, 4, (4000, 9, 11)).astype("float32")
    expected = np.zeros((3, 9, 11), "float32")
    np.add.at(expected, index, values)
    total = replay(
        lambda index, values: values.new_zeros(3, 9, 11).index_add_(0, index, values),
        *map(autobit.from_numpy, (index, values)),
        thread_count=2,
    )
    np.testing.assert_array_equal(shown(total), expected)


@pytest.mark.parametrize("bad", [3, -4, 2**62, -(2**63)])
def test_a_bad_index_raises_before_anything_is_written(bad):
    def step(table, index, counter):
        table.index_put_((index,), table.new_ones(()), accumulate=True)
        counter.add_(1)

    step, table, counter = (
        autobit.compile(step, fullgraph=True),
        autobit.zeros(3),
        autobit.zeros(()),
    )
    step(table, autobit.tensor([0, -1]), counter)
    with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
        step(table, autobit.tensor([1, bad]), counter)
    assert (table.tolist(), counter.item()) == ([1, 0, 1], 1)


def pooled_by_loops(x, seed, kernel, stride, padding, dilation):
    """The first maximum wins, and the last NaN beats all."""
    values, indices, grad = np.empty_like(seed), np.empty(seed.shape, np.int64), np.zeros_like(x)
    taps = np.array(list(np.ndindex(*kernel))) * dilation - padding
    for at in np.ndindex(seed.shape):
        places = taps + np.multiply(at[2:], stride)
        places = places[((places >= 0) & (places < x.shape[2:])).all(1)]
        seen = x[at[:2]][tuple(places.T)]
        best = np.flatnonzero(np.isnan(seen))[-1] if np.isnan(seen).any() else seen.argmax()
        values[at], indices[at] = seen[best], np.ravel_multi_index(places[best], x.shape[2:])
        grad[(*at[:2], *places[best])] += seed[at]
    return values, indices, grad


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_max_pooling_with_ties_nan_and_minus_infinity(replay, vector_bytes, rank):
    rng, pool = np.random.default_rng([vector_bytes, rank]), getattr(F, f"max_pool{rank}d")
    for ceil_mode in [False, True] * ROUNDS:
        kernel, stride = rng.integers(1, [[5 - rank + 1], [4]], (2, rank))
        padding, dilation = rng.integers(0, kernel // 2 + 1), rng.integers(1, 3, rank)
        shape = 2, 2, *((kernel - 1) * dilation + rng.integers(2, 27 // rank**2 + 1, rank))
        x = rng.choice([-np.inf, -2, -1, np.nan], shape, p=[0.5, 0.25, 0.2, 0.05]).astype("float32")
        settings = [setting.tolist() for setting in (kernel, stride, padding, dilation)]
        tensor = twin(rng.choice([twin, column_major])(autobit.from_numpy(x)), ceil_mode)
        options = {"ceil_mode": ceil_mode, "return_indices": True}
        seed = rng.integers(1, 9, pool(tensor, *settings, **options)[0].shape).astype("float32")

        def both_ways(x, seed, settings=settings, options=options):
            y, indices = pool(x, *settings, **options)
            return y.detach(), indices, *autobit.autograd.grad(y, x, seed)

        actual = replay(both_ways, tensor.requires_grad_(), autobit.from_numpy(seed))
        for got, wanted in zip(actual, pooled_by_loops(x, seed, *settings)):
            np.testing.assert_array_equal(shown(got), wanted, strict=True)


@pytest.mark.parametrize(
    "settings",
    [
        (2, 2, 0, 1),
        (3, 4, 0, 1),
        (2, 3, 0, 2),
        (5, 2, 2, 1),
        (5, 5, 0, 1),
        (6, 2, 3, 1),
        (9, 9, 0, 1),
    ],
)
def test_max_pooling_by_windows_that_tile_the_plane_or_are_large(replay, vector_bytes, settings):
    rng = np.random.default_rng(0)
    x = rng.choice([-np.inf, -2, -1, np.nan], (2, 3, 9, 23), p=[0.8, 0.1, 0.08, 0.02])
    tensor = twin(autobit.from_numpy(x), 1).requires_grad_()
    seed = rng.normal(size=F.max_pool2d(tensor, *settings).shape).round()

    def both_ways(x, seed):
        y, indices = F.max_pool2d(x, *settings, return_indices=True)
        return y.detach(), indices, *autobit.autograd.grad(y, x, seed)

    expected = pooled_by_loops(x, seed, *(np.array([n, n]) for n in settings))
    for got, wanted in zip(replay(both_ways, tensor, autobit.from_numpy(seed)), expected):
        np.testing.assert_array_equal(shown(got), wanted, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize(("width", "padding"), [(2, 0), (15, 0), (32, 0), (37, 0), (14, 1)])
def test_max_pooling_by_pairs(replay, vector_bytes, dtype, width, padding):
    """Real taps then move as complex numbers, and complex ones are chosen by their magnitude."""
    rng, settings = np.random.default_rng(0), (2, 2, padding, 1)
    x = rng.integers(-4, 5, (2, 3, 5, width)).astype(dtype)
    x += 1j * rng.integers(0, 2, x.shape) * (x == 0) if dtype == "complex64" else 0
    tensor = twin(autobit.from_numpy(x), 3).requires_grad_()
    seed = rng.integers(1, 9, F.max_pool2d(tensor, *settings).shape).astype(dtype)

    def both_ways(x, seed):
        y, indices = F.max_pool2d(x, *settings, return_indices=True)
        return y.detach(), indices, *autobit.autograd.grad(y, x, seed)

    keys = abs(x) + 0j if dtype == "complex64" else x
    _, indices, grad = pooled_by_loops(keys, seed, *(np.array([n, n]) for n in settings))
    values = np.take_along_axis(x.reshape(2, 3, -1), indices.reshape(2, 3, -1), -1)
    expected = values.reshape(seed.shape), indices, grad
    for got, wanted in zip(replay(both_ways, tensor, autobit.from_numpy(seed)), expected):
        np.testing.assert_array_equal(shown(got), wanted, strict=True)


@pytest.mark.parametrize(
    ("name", "ufunc", "start"),
    [("amax", np.maximum, -9), ("amin", np.minimum, 9), ("prod", np.multiply, 1)],
)
@pytest.mark.parametrize("include_self", [True, False])
def test_scatters_that_reduce(replay, name, ufunc, start, include_self):
    rng = np.random.default_rng(0)
    x, values = (rng.integers(-3, 4, (n, 19)).astype("float32") for n in (6, 9))
    index, expected = rng.integers(0, 5, (9, 19)), x.copy()
    if not include_self:
        expected[index, range(19)] = start
    ufunc.at(expected, (index, range(19)), values)
    actual = replay(
        lambda x, index, values: x.scatter_reduce(
            0, index, values, name, include_self=include_self
        ),
        *map(autobit.from_numpy, (x, index, values)),
    )
    np.testing.assert_array_equal(shown(actual), expected)


@pytest.mark.parametrize(
    ("shape", "strides"),
    [((4, 9, 3), (30, 2, 1)), ((4, 5), (20, 3)), ((40, 40), (1, 1)), ((3, 2, 7), (0, 5, 2))],
)
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_the_gradient_of_any_window(replay, shape, strides, dtype):
    seed = np.random.default_rng(0).integers(-3, 4, (2, *shape))
    seed = (seed[0] + 1j * seed[1] if "complex" in dtype else seed[0]).astype(dtype)
    expected = np.zeros(120, dtype)
    np.add.at(expected, 2 + np.tensordot(strides, np.indices(shape), 1), seed)

    def gradient(x, seed):
        return autobit.autograd.grad(x.clone().as_strided(shape, strides, 2), x, seed)[0]

    x = autobit.tensor(expected, requires_grad=True)
    actual = replay(gradient, x, twin(autobit.from_numpy(seed), 3), thread_count=2)
    np.testing.assert_array_equal(shown(actual), expected)


def test_a_gather_checks_only_its_own_index():
    compiled = autobit.compile(lambda x, index: x.gather(1, index), fullgraph=True)
    x, index = autobit.arange(24.0).view(2, 4, 3), autobit.full((2, 1, 3), 3)
    for _ in range(2):
        assert compiled(x, index).tolist() == [[[9, 10, 11]], [[21, 22, 23]]]
    assert [x.group.kind for x in compiled._latest.program.compiled.steps].count(Check) == 1


@pytest.mark.parametrize("shift", [1, -9])
def test_a_range_that_is_changed_is_still_checked(shift):
    compiled = autobit.compile(lambda x, by: x[autobit.arange(4).add_(by)], fullgraph=True)
    x = autobit.ones(4)
    for _ in range(2):
        compiled(x, autobit.tensor(0))
    with pytest.raises(IndexError, match="out of bounds"):
        compiled(x, autobit.tensor(shift))


def checks_in(compiled):
    return [x.group.kind for x in compiled._latest.program.compiled.steps].count(Check)


def test_backward_does_not_check_the_indices_again():
    table = autobit.zeros(4, 2, requires_grad=True)
    gradient = autobit.compile(
        lambda index: autobit.autograd.grad(autobit.embedding(table, index).sum(), table)[0],
        fullgraph=True,
    )
    for _ in range(3):
        assert gradient(autobit.tensor([[0, 3], [3, 3]]))[:, 0].tolist() == [1, 0, 0, 3]
    assert checks_in(gradient) == 1


def into_a_smaller_one(x, index):
    return x[index] + x[:2][index]


def after_a_change(x, index):
    own = index.clone()
    return x[own] + x[own.mul_(2)]


def with_more_of_them(x, index):
    return x[index[:1]] + x[index * 2]


def without_wrapping(x, index):
    own = 1 - index
    return x[own] + x.index_select(0, own)


@pytest.mark.parametrize(
    "function", [into_a_smaller_one, after_a_change, with_more_of_them, without_wrapping]
)
def test_indices_that_have_passed_one_check_may_fail_another(function):
    compiled, x = autobit.compile(function, fullgraph=True), autobit.arange(4.0)
    for _ in range(3):
        compiled(x, autobit.tensor([0, 1]))
    assert compiled.explain().replays
    with pytest.raises(IndexError, match="out of bounds"):
        compiled(x, autobit.tensor([0, 2]))
