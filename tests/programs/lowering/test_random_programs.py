"""Random programs, compiled against eager mode.

All values are small whole numbers, so that no order of summation rounds and results are equal.
"""

import os
import warnings

import numpy as np
import pytest
from hypothesis import Phase, given, settings, strategies as st

import autobit
from autobit.testing.checks.disguises import twin
from autobit.testing.samples import shown

EXAMPLES = int(os.environ.get("AUTOBIT_RANDOM_PROGRAMS", "25"))
LARGEST_OPERAND, MOST_ELEMENTS = 40, 200_000
SHAPES = [(5, 5), (3, 7), (2, 3, 5), (19, 19), (1, 37), (9, 4, 9), (70,), (), (2, 1, 3, 2), (0, 3)]
THREADED_SHAPES = [(131, 131), (3, 67, 129), (40_001,)]
DTYPES = ["float32", "float32", "complex64", "float64", "complex128", "int64", "int16", "bool"]


def dim(x, n):
    return n % max(x.ndim, 1)


def cut(x, n, start=1, step=1):
    return x[(slice(None),) * dim(x, n) + (slice(start, None, step),)]


def shifted(x, n):
    """Two views that overlap, one place apart."""
    return cut(x, n), x.narrow(dim(x, n), 0, x.shape[dim(x, n)] - 1)


def positions(x, n, count):
    return autobit.arange(count) * (n + 2) % x.shape[dim(x, n)]


def rows(x, n):
    return positions(x, 0, 2 + n % 9) - n % 2 * x.shape[0]


VIEWS = [
    lambda x, y, n: x.neg_view(),
    lambda x, y, n: x.conj(),
    lambda x, y, n: x.imag if n % 2 else x.real,
    lambda x, y, n: autobit.view_as_real(x),
    lambda x, y, n: x.transpose(dim(x, n), -1),
    lambda x, y, n: cut(x, n, n % 3, 1 + n // 3 % 3),
    lambda x, y, n: x.select(dim(x, n), -1),
    lambda x, y, n: x.unsqueeze(n % (x.ndim + 1)),
    lambda x, y, n: x.expand(3, *x.shape),
    lambda x, y, n: x.diagonal(n % 2),
    lambda x, y, n: x.unfold(dim(x, n), 3, 1 + n % 2),
    lambda x, y, n: x.reshape(-1),
    lambda x, y, n: x.reshape(x.shape[::-1]),
]
VALUES = [
    lambda x, y, n: x + y,
    lambda x, y, n: x - y * 2,
    lambda x, y, n: x * y,
    lambda x, y, n: (x + 1) * (x + 1),
    lambda x, y, n: autobit.where(x == y, x, -y),
    lambda x, y, n: autobit.maximum(x, y),
    lambda x, y, n: x > y,
    lambda x, y, n: x.to(getattr(autobit, DTYPES[n % len(DTYPES)])),
    lambda x, y, n: x.contiguous(),
    lambda x, y, n: x.clone(),
    lambda x, y, n: x.sum(dim(x, n), keepdim=n % 3 == 0),
    lambda x, y, n: (x * y).sum(),
    lambda x, y, n: x - x.amax(dim(x, n), keepdim=True),
    lambda x, y, n: x.any(dim(x, n)),
    lambda x, y, n: x.argmax(dim(x, n)) if n % 3 else x.argmin(),
    lambda x, y, n: x.cumsum(dim(x, n)),
    lambda x, y, n: x @ y,
    lambda x, y, n: x @ y.mH + 1,
    lambda x, y, n: autobit.cat([x, y, x], dim(x, n)),
    lambda x, y, n: autobit.stack([y, x], dim(x, n)),
    lambda x, y, n: x[rows(x, n)],
    lambda x, y, n: x.index_select(dim(x, n), positions(x, n, 7)),
    lambda x, y, n: x.gather(dim(x, n), (y != 0) * (x.shape[dim(x, n)] - 1)),
    lambda x, y, n: x.scatter_add(dim(x, n), (y != 0) * (x.shape[dim(x, n)] - 1), y),
]
WRITES = [
    lambda x, y, n: x.add_(y),
    lambda x, y, n: x.copy_(y),
    lambda x, y, n: x.neg_(),
    lambda x, y, n: x.fill_(n % 3),
    lambda x, y, n: x.sub_(x.mT),
    lambda x, y, n: x.copy_(x @ y),
    lambda x, y, n: x.add_(x.sum(dim(x, n), keepdim=True) > 0),
    lambda x, y, n: autobit.Tensor.add_(*shifted(x, n)),
    lambda x, y, n: autobit.Tensor.copy_(*shifted(x, n)[::-1]),
    lambda x, y, n: autobit.add(y.expand_as(x), 1, out=x),
    lambda x, y, n: x.index_put_((rows(x, n),), y, accumulate=n % 3 > 0),
    lambda x, y, n: x.index_add_(dim(x, n), positions(x, n, y.shape[dim(x, n)]), y),
]
OPS = VIEWS + VALUES + WRITES


def copies(tensors):
    return [twin(x, x._bits) for x in tensors]


def size_of(x):
    return np.abs(shown(x).astype(complex)).max(initial=0)


def attempt(op, x, y, n):
    """The result; or None for operands that the op refuses, which leaves them as they were."""
    if max(size_of(x), size_of(y)) > LARGEST_OPERAND or max(x.numel(), y.numel()) > MOST_ELEMENTS:
        return None
    sizes = [max(pair) for pair in zip(x.shape[::-1], y.shape[::-1])]
    if np.prod([*sizes, *max(x.shape, y.shape, key=len)[: abs(x.ndim - y.ndim)]]) > MOST_ELEMENTS:
        return None
    # A matrix product may be an outer one, of any row with any other.
    if x.numel() * y.numel() > 100 * MOST_ELEMENTS * max((*x.shape[-1:], 1)) ** 2:
        return None
    try:
        with warnings.catch_warnings(action="error"):
            return op(x, y, n)
    except (RuntimeError, IndexError, TypeError, ValueError, ZeroDivisionError, Warning):
        return None


def valid_steps(rng, arguments, length):
    """Each step is an op, the places of its two operands, and a number."""
    steps, tensors = [], copies(arguments)
    for op in rng.choice(OPS, length):
        for _ in range(6):
            # Recent results are likelier, which makes chains.
            places = [-min(rng.geometric(0.3), len(tensors)), int(rng.integers(len(tensors)))]
            n = int(rng.integers(36))
            if op in WRITES and tensors[places[0]].shape != tensors[places[1]].shape and n % 2:
                continue
            result = attempt(op, *(tensors[place] for place in places), n)
            if result is not None:
                steps.append((op, places, n))
                tensors.append(result)
                break
    return steps


def random_tensor(rng, shape):
    dtype = np.dtype(rng.choice(DTYPES[: rng.choice([3, len(DTYPES)])]))
    real, imag = rng.integers(-2, 3, (2, *shape))
    values = np.array(
        real + 1j * imag if dtype.kind == "c" else real, dtype, order=rng.choice(["C", "F"])
    )
    return twin(autobit.from_numpy(values), int(rng.integers(4)))


def check_program(replay, seed, length, shapes):
    rng = np.random.default_rng(seed)
    shape = shapes[rng.integers(len(shapes))]
    arguments = [random_tensor(rng, x) for x in (shape, shape, shape[-1:])]
    steps = valid_steps(rng, arguments, length)
    returned = np.flatnonzero(rng.random(len(steps)) < 0.4).tolist()

    def program(*arguments):
        tensors = list(arguments)
        for op, (x, y), n in steps:
            tensors.append(op(tensors[x], tensors[y], n))
        return [tensors[len(arguments) + n] for n in returned] + tensors[-1:]

    given = copies(arguments)
    expected = program(*given) + given
    for options in {"fenced": True}, {"fenced": False, "thread_count": 2}:
        given = copies(arguments)
        actual = replay(program, *given, lowered=False, **options) + given
        for got, wanted in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(shown(got), shown(wanted), strict=True)


SEEDS = st.integers(0, 2**32)


@settings(max_examples=EXAMPLES, phases=[Phase.generate])
@given(seed=SEEDS, length=st.integers(8, 24))
@pytest.mark.slow
def test_small_tensors(replay, vector_bytes, seed, length):
    check_program(replay, seed + vector_bytes, length, SHAPES)


@settings(max_examples=EXAMPLES // 4, phases=[Phase.generate])
@given(seed=SEEDS, length=st.integers(6, 16))
@pytest.mark.slow
def test_tensors_large_enough_for_threads(replay, vector_bytes, seed, length):
    check_program(replay, seed + vector_bytes, length, THREADED_SHAPES)
