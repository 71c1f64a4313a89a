import copy
import pickle
from pathlib import Path

import pytest

import autobit as ab

FIXTURES = Path(__file__).parents[1] / "fixtures"


def through_pickle(value):
    return pickle.loads(pickle.dumps(value))


both_copies = pytest.mark.parametrize("duplicate", [through_pickle, copy.deepcopy])


@both_copies
def test_a_copy_has_the_shown_values_on_its_own_memory(duplicate):
    z = ab.tensor([[1 + 2j, 3 - 4j], [5j, -6]])
    views = z, z.mH, z.conj().imag, z.neg_view()[0, 1], z[:0], z[0].expand(3, 2), z.real > 0
    for view in views:
        made = duplicate(view)
        assert (made.tolist(), made.shape, made.dtype) == (view.tolist(), view.shape, view.dtype)
        assert not (made.is_neg() or made.is_conj())
        made.zero_()
    assert z[0, 0].item() == 1 + 2j
    assert duplicate(z.t()).stride() == (1, 2)


@pytest.mark.parametrize("duplicate", [through_pickle, copy.deepcopy, copy.copy])
def test_class_attributes_and_requires_grad_are_kept(duplicate):
    x = ab.nn.Parameter(ab.ones(2))
    x.tags = ["decay"]
    x.register_hook(lambda grad: grad * 100)
    made = duplicate(x)
    assert (type(made), made.tags) == (ab.nn.Parameter, ["decay"])
    made.sum().backward()
    assert made.grad.tolist() == [1, 1] and x.grad is None
    assert not duplicate(x.requires_grad_(False)).requires_grad


@both_copies
def test_identity_and_cycles_are_kept(duplicate):
    x = ab.ones(2)
    x.itself = x
    first, second = duplicate([x, x])
    assert first is second is first.itself


def test_a_shallow_copy_shares_memory_and_bits():
    x = ab.ones(2)
    copy.copy(x.neg_view()).fill_(3)
    assert x.tolist() == [-3, -3]


def test_deepcopy_copies_grad_and_refuses_a_result():
    x = ab.ones(2, requires_grad=True)
    x.sum().backward()
    made = copy.deepcopy(x)
    x.grad.zero_()
    assert made.grad.tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="graph leaves"):
        copy.deepcopy(x * 2)


def test_format_1_still_opens():
    # Never regenerate this file: it stands for the pickles that users already have.
    weight, counts, mask = pickle.loads((FIXTURES / "tensors_format_1.pickle").read_bytes())
    assert weight.tolist() == [[1 - 2j, -5j], [3 + 4j, -6]] and weight.dtype is ab.complex64
    assert (weight.stride(), weight.requires_grad, weight.note) == ((1, 2), True, "tied")
    assert (counts.tolist(), counts.dtype) == ([-300, 7], ab.int16)
    assert (mask.shape, mask.dtype) == ((0, 2), ab.bool)


def test_format_2_still_opens():
    weight, view = pickle.loads((FIXTURES / "tensors_format_2.pickle").read_bytes())
    assert (weight.is_meta, weight.shape, weight.requires_grad) == (True, (2, 3), True)
    assert (view.is_meta, view.shape, view.is_complex()) == (True, (4,), True)


def test_a_later_format_is_refused():
    with pytest.raises(pickle.UnpicklingError, match="upgrade autobit"):
        ab._rebuild_tensor(4, "whatever it holds")
