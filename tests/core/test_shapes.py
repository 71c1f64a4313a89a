import pickle

import numpy as np
import pytest
from hypothesis import given, strategies as st

from autobit.core.shapes import Size, as_shape, broadcast, wrap_dim, wrap_dims


def test_size_is_a_tuple_that_stays_a_size():
    size = Size([2, 3, 4])
    assert size == (2, 3, 4) and size[-1] == 4 and (size.numel(), Size().numel()) == (24, 1)
    for derived in size[1:], size + (5,), pickle.loads(pickle.dumps(size)):
        assert type(derived) is Size
    assert repr(size) == "autobit.Size([2, 3, 4])"


@pytest.mark.parametrize("sizes", [(2, 3), ((2, 3),), ([2, np.int8(3)],), (range(2, 4),)])
def test_a_shape_comes_one_by_one_or_as_a_sequence(sizes):
    shape = as_shape("op", sizes)
    assert shape == (2, 3) and {type(size) for size in shape} == {int}


@pytest.mark.parametrize(
    ("sizes", "error"),
    [((2.0,), TypeError), (((2,), 3), TypeError), ((-1,), RuntimeError), ((1,) * 65, RuntimeError)],
)
def test_bad_shapes(sizes, error):
    with pytest.raises(error, match=r"^op: "):
        as_shape("op", sizes)


def test_dimensions_wrap_once():
    assert [wrap_dim("op", dim, 2) for dim in (-2, -1, 0, np.int64(1))] == [0, 1, 0, 1]
    assert wrap_dim("op", -1, 0) == wrap_dim("op", 0, 0) == 0
    assert (wrap_dims("op", -1, 3), wrap_dims("op", [-1, 0], 3)) == ((2,), (2, 0))


@pytest.mark.parametrize(
    ("dims", "error"),
    [(2, IndexError), ((0, -3), IndexError), (1.0, TypeError), ((1, -1), RuntimeError)],
)
def test_bad_dimensions(dims, error):
    with pytest.raises(error, match=r"^op: "):
        wrap_dims("op", dims, 2)


@given(st.lists(st.lists(st.integers(0, 2), max_size=3), max_size=3))
def test_broadcasting_is_numpys(shapes):
    try:
        expected = np.broadcast_shapes(*shapes)
    except ValueError:
        with pytest.raises(RuntimeError, match="do not broadcast"):
            broadcast("op", shapes)
    else:
        assert broadcast("op", shapes) == expected
