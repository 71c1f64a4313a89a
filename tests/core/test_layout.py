import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st

from autobit.core.base import wrap
from autobit.core.layout import (
    Layout,
    allocate,
    broadcast_strides,
    dense_strides,
    memory_order,
    order_of,
)

INT16 = np.dtype(np.int16)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 7)), max_size=3))
def test_a_layout_agrees_with_a_list_of_its_elements(dimensions):
    shape = tuple(size for size, _ in dimensions)
    layout = Layout(INT16, shape, tuple(2 * step for _, step in dimensions))
    offsets = [int(np.dot(index, layout.strides)) for index in np.ndindex(shape)]
    assert layout.offsets().ravel().tolist() == offsets
    assert layout.span == max(offsets, default=-2) + 2
    assert layout.overlaps_itself() == (len(set(offsets)) < len(offsets))
    memory = np.arange(0, 200, 2, INT16)
    assert layout.over(memory, 6).ravel().tolist() == [offset + 6 for offset in offsets]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_an_order_survives_allocation_and_gaps(order):
    array = allocate((4, 5, 6), INT16, order)
    assert array.shape == (4, 5, 6) and array.transpose(order).flags.c_contiguous
    assert array.strides == dense_strides(array.shape, 2, order)
    for view in array, array[::2, 1:, ::3]:
        assert (order_of(view) or (0, 1, 2)) == order


def test_the_first_operand_that_steps_along_two_dimensions_orders_them():
    rows, columns = (3, 1), (1, 2)
    vector = broadcast_strides(Layout(INT16, (3,), (2,)), (2, 3))
    assert vector == (0, 2)
    assert memory_order((2, 3), [rows, columns]) is None
    assert memory_order((2, 3), [columns, rows]) == (1, 0)
    assert memory_order((2, 3), [vector, columns]) == (1, 0)


def test_absurd_allocations_are_refused():
    for shape in (2**55,), (2**40, 2**40):
        with pytest.raises(RuntimeError, match="cannot allocate"):
            allocate(shape, INT16)


def test_a_storage_spans_the_gaps_of_its_root():
    root = np.arange(12, dtype=INT16).reshape(3, 4)[1:, ::2]
    storage = wrap(root)._storage
    assert storage.memory().view(INT16).tolist() == list(range(4, 11))
    assert storage.offset_of(root[1, 1:]) == 12
