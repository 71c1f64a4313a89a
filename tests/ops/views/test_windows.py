"""The shape rules of views agree with NumPy, which their kernels run on."""

import itertools

import numpy as np

import autobit as ab
from autobit.core.layout import Layout, address
from autobit.ops.views.dimensions import sliced
from autobit.testing.checks.meta import on_meta

MEMORY = np.zeros((4, 1, 6, 4), np.float32)
SOURCES = [
    x.transpose(order)
    for x in (MEMORY, MEMORY[::2], MEMORY[..., :2], MEMORY[..., ::2], MEMORY[:, :, 1:4])
    for order in itertools.permutations(range(4))
] + [np.broadcast_to(MEMORY[0, 0, 0], (2, 3, 4)), np.broadcast_to(MEMORY[0, 0, 0, 0], (2, 6))]


def taken(layout):
    return [(n, step if n > 1 else None) for n, step in zip(layout.shape, layout.strides)]


def test_reshape_is_a_view_exactly_where_numpys_is():
    for array in SOURCES:
        x = on_meta(ab.from_numpy(array))
        for first, second in itertools.product((1, 2, 3, 4, 6, 12), repeat=2):
            if array.size % (first * second) == 0:
                expected, result = array.reshape(first, -1, second), x.reshape(first, -1, second)
                assert (result._base is x) == np.shares_memory(expected, array)
                assert taken(result._layout) == taken(expected)


def test_slices():
    items = [0, -1, None, slice(None), slice(1, None, 2), slice(-3, 9), slice(3, 1)]
    for array, (first, second, last) in zip(
        itertools.cycle(SOURCES[:-1]), itertools.product(*[items] * 3)
    ):
        key = first, second, ..., last
        layout, offset = sliced(Layout.of(array), key=key)
        assert taken(layout) == taken(array[key])
        assert offset == address(array[key]) - address(array)
