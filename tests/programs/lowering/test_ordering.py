"""Generated sorts and searches, against NumPy."""

import numpy as np
import pytest

import autobit
from autobit.testing.checks.disguises import twin
from autobit.testing.samples import shown

VALUES = [-np.inf, -1, -0.0, 0.0, 2, np.inf, np.nan]


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_sorts_are_stable_and_nan_is_largest(replay, vector_bytes, dim):
    x = np.random.default_rng(0).choice(VALUES, (3, 1, 37)).astype("float32")
    rising, falling = replay(
        lambda x: [x.argsort(dim=dim, descending=flag, stable=True) for flag in (False, True)],
        twin(autobit.from_numpy(x), 1),
    )
    levels = np.searchsorted(VALUES, x)
    np.testing.assert_array_equal(shown(rising), levels.argsort(dim, "stable"), strict=True)
    np.testing.assert_array_equal(shown(falling), (-levels).argsort(dim, "stable"), strict=True)


@pytest.mark.parametrize("bits", [0, 1])
@pytest.mark.parametrize("levels", [VALUES, range(10_000)])
def test_unstable_ties_fall_as_in_eager_mode(replay, bits, levels):
    def picks(x):
        return [x.argsort(0) + 1, x.topk(3, 0).indices, x.kthvalue(20, 0).indices * 2]

    values = np.random.default_rng(0).choice(levels, (37, 3)).astype("float32")
    x = twin(autobit.from_numpy(values), bits)
    for got, expected in zip(replay(picks, x), picks(x), strict=True):
        np.testing.assert_array_equal(shown(got), shown(expected), strict=True)


def test_the_largest_few_on_two_threads(replay):
    x = np.random.default_rng(0).permutation(90 * 50).reshape(90, 50)
    values, indices = replay(lambda x: x.topk(3), autobit.from_numpy(x), thread_count=2)
    np.testing.assert_array_equal(shown(indices), (-x).argsort()[:, :3])
    np.testing.assert_array_equal(shown(values), -np.sort(-x)[:, :3])


@pytest.mark.parametrize("side", ["left", "right"])
def test_searches(replay, side):
    rng = np.random.default_rng(0)
    edges, x = np.sort(rng.choice(VALUES, (3, 9))), rng.choice(VALUES, (3, 21))
    shared, by_row = replay(
        lambda edges, x: [autobit.searchsorted(e, x, side=side) for e in (edges[0], edges)],
        *map(autobit.from_numpy, (edges, x)),
    )
    np.testing.assert_array_equal(shown(shared), edges[0].searchsorted(x, side))
    np.testing.assert_array_equal(
        shown(by_row), [e.searchsorted(r, side) for e, r in zip(edges, x)]
    )
