"""`resize_`, and what else tells or changes where a tensor lies."""

import pytest

import autobit


def test_resizing_reads_the_memory_in_order():
    base = autobit.arange(6.0)
    x = base.view(2, 3).t()[1:].neg_view()
    assert x.resize_(2, 2) is x
    assert x.tolist() == [[-1, -4], [-2, -5]]  # the shape is the same
    assert x.resize_(3).tolist() == [-1, -2, -3]
    assert x.data_ptr() == base[1:].data_ptr()
    assert x.resize_as_(autobit.ones(9))[:5].tolist() == [-1, -2, -3, -4, -5]


def test_resizing_an_empty_tensor_into_a_format():
    x = autobit.empty(0).resize_((2, 3, 4, 5), memory_format=autobit.channels_last)
    assert x.dim_order() == (0, 2, 3, 1)
    assert x.is_set_to(x.detach())
    assert not x.is_set_to(x.neg_view())


def test_a_tensor_on_the_tape_keeps_its_size():
    with pytest.raises(RuntimeError, match="requires grad"):
        autobit.ones(2, requires_grad=True).resize_(3)
