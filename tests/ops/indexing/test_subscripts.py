"""What the OpInfos of indexing cannot say: aliasing, casts, memory order and the kinds of key."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import basic_indices

import autobit

CUBE = np.arange(24.0).reshape(2, 3, 4)


def steps_forward(key):
    items = key if isinstance(key, tuple) else (key,)
    return all(not isinstance(item, slice) or (item.step or 1) > 0 for item in items)


@given(basic_indices(CUBE.shape, allow_newaxis=True).filter(steps_forward), st.booleans())
def test_basic_keys_read_and_write_as_in_numpy(key, negated):
    expected, x = CUBE.copy(), autobit.tensor(-CUBE if negated else CUBE)
    x = x.neg_view() if negated else x
    view = x[key]
    assert view.tolist() == expected[key].tolist()
    x[key] = expected[key] = -1
    assert (x.tolist(), view.tolist()) == (expected.tolist(), expected[key].tolist())


def test_integers_apply_before_index_tensors():
    x = autobit.tensor(CUBE)
    assert x[1, :, [0, 3]].tolist() == CUBE[1][:, [0, 3]].tolist()
    x[1, :, [0, 3]] = autobit.tensor([-1.0, -2.0])
    assert x[1, :, ::3].tolist() == [[-1, -2]] * 3


@pytest.mark.parametrize("one", [np.int8(1), np.array(1), autobit.tensor(1, dtype=autobit.int16)])
def test_a_scalar_index_gives_a_view(one):
    x = autobit.zeros(2, 2)
    x[one].add_(1)
    x[:one, one:].add_(2)
    assert x.tolist() == [[0, 2], [1, 1]]


def test_sequences_of_every_kind_index_alike():
    x, scalars = autobit.tensor(CUBE), list(autobit.tensor([2, 1]))
    for index in (2, 1), range(2, 0, -1), np.array([1, 2], np.uint16)[::-1], [2.0, 1.0], scalars:
        assert x[:, index].tolist() == CUBE[:, [2, 1]].tolist()
    assert x[[]].shape == (0, 3, 4)
    assert x[[False, True]].tolist() == CUBE[1:].tolist()
    with pytest.raises(ValueError, match="ragged"):
        x[:, [[0], [0, 1]]]


def test_a_lone_bool_adds_a_dimension():
    x = autobit.ones(2)
    assert (x[True].shape, x[False].shape, x[0][x[0] > 0].shape) == ((1, 2), (0, 2), (1,))
    x[False] = 5
    x[True, 1] = 7
    assert x.tolist() == [1, 7]


def test_old_spellings_warn():
    x = autobit.tensor(CUBE)
    with pytest.warns(UserWarning, match="tuple"):
        assert x[[[0, 1], [2, 0]]].tolist() == CUBE[[0, 1], [2, 0]].tolist()
    with pytest.warns(UserWarning, match="mask"):
        assert x[autobit.tensor([0, 7], dtype=autobit.uint8)].tolist() == CUBE[1:].tolist()


def test_a_copy_is_no_view_and_keeps_the_memory_order():
    x = autobit.tensor(CUBE).neg_view()
    for key in np.s_[:, [0, 2]], np.s_[..., [[0], [1]]], np.s_[:, [0, 1], [1, 0]]:
        picked = x[key]
        assert picked.is_contiguous() and not picked.is_neg() and picked._base is None
    images = autobit.zeros(3, 2, 4, 5).contiguous(memory_format=autobit.channels_last)
    assert images[[0, 2]].is_contiguous(memory_format=autobit.channels_last)


@pytest.mark.parametrize("key", [slice(2), [0, 1], np.array([True, True, False])])
def test_assignment_casts(key):
    x = autobit.zeros(3, dtype=autobit.int32)
    x[key] = autobit.tensor([1.9, -2.9])
    assert x.tolist() == [1, -2, 0]
    x[key] = 3.7
    assert x.tolist() == [3, 3, 0]
    with pytest.warns(UserWarning, match="imaginary"):
        x[key] = autobit.tensor([1 + 5j, 2])
    assert x.tolist() == [1, 2, 0]


def test_assignment_reads_its_operands_before_it_writes():
    x = autobit.tensor([1, 2, 0])
    x[x] = x
    assert x.tolist() == [0, 1, 2]
    x[1:] = x[:-1]
    assert x.tolist() == [0, 0, 1]
    z = autobit.tensor([1j, 2j, 3j])
    z.conj()[[2, 1, 0]] = z
    assert z.tolist() == [-3j, -2j, -1j]


def test_only_the_value_that_was_written_gets_a_gradient():
    index = autobit.tensor([[0, 1], [1, 0]]).t()
    values = autobit.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    x = autobit.zeros(2)
    x[index] = values
    x.backward(autobit.tensor([10.0, np.inf]))
    assert x.tolist() == [4, 3]
    assert values.grad.tolist() == [[0, 0], [np.inf, 10]]


def test_backward_is_safe_from_changes_to_the_index():
    x, array, tensor = autobit.ones(2, requires_grad=True), np.array([0]), autobit.tensor([0])
    by_array, by_tensor = x[array], x[tensor]
    array[0] = tensor[0] = 1
    by_array.backward()
    assert x.grad.tolist() == [1, 0]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        by_tensor.backward()


@pytest.mark.parametrize("key", [0, [0], ..., np.array([True, False]), np.s_[None, [0]]])
def test_assignment_to_a_leaf_needs_no_grad(key):
    x = autobit.zeros(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="leaf"):
        x[key] = 1
    assert x.tolist() == [0, 0]
    with autobit.no_grad():
        x[key] = 1
    assert x[0].item() == 1 and x.is_leaf


def test_a_tensor_is_a_sequence():
    x = autobit.tensor([[1, 2], [3, 4]])
    for row in x:
        row += 1
    assert [row.tolist() for row in reversed(x)] == [[4, 5], [2, 3]]
    assert 5 in x and 1 not in x and x[0] in x and list(x[:0]) == []
    with pytest.raises(TypeError, match="0-d"):
        iter(x[0, 0])
    with pytest.raises(RuntimeError, match="tensor or a number"):
        assert "a" in x
    with pytest.raises(TypeError, match="deleting"):
        del x[0]
