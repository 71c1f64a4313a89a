"""Shapes, strides and memory formats."""

import pytest

import autobit


def test_sizes_strides_and_offsets_count_elements():
    x = autobit.zeros(3, 4, dtype=autobit.complex64)[1:, ::2]
    assert (x.shape, x.size(-1), len(x), x.numel(), x.nbytes) == ((2, 2), 2, 2, 4, 32)
    assert (x.stride(), x.storage_offset()) == ((4, 2), 4)
    assert (x.imag.stride(), x.imag.storage_offset()) == ((8, 4), 9)
    assert x.imag.data_ptr() == x.data_ptr() + 4
    assert x[:1].expand(3, 2).stride() == (0, 2)
    assert autobit.zeros(2, 0, 3).stride() == (3, 3, 1)


def test_dimension_that_does_not_exist():
    with pytest.raises(IndexError, match="out of range"):
        autobit.ones(2).size(1)
    with pytest.raises(IndexError, match="has none"):
        autobit.ones(()).stride(0)
    with pytest.raises(TypeError, match="0-d"):
        len(autobit.ones(()))


def test_memory_formats():
    x = autobit.zeros(2, 3, 4, 5).contiguous(memory_format=autobit.channels_last)
    assert x.stride() == x.clone().stride() == x.double().stride() == (60, 1, 15, 3)
    assert x.is_contiguous(memory_format=autobit.channels_last) and not x.is_contiguous()
    assert not x[0].is_contiguous(memory_format=autobit.channels_last)
    assert x.contiguous().stride() == (60, 20, 5, 1)
    with pytest.raises(TypeError, match="memory_format"):
        x.is_contiguous(memory_format="C")


def test_view_needs_compatible_strides():
    with pytest.raises(RuntimeError, match="use reshape"):
        autobit.zeros(2, 3).t().view(6)


def test_type_names():
    x = autobit.ones(2)
    assert x.type() == "torch.FloatTensor"
    assert x.type("torch.LongTensor").dtype is x.type(autobit.int64).dtype is autobit.int64
    with pytest.raises(ValueError, match="CPU tensor type"):
        x.type("torch.cuda.FloatTensor")


def test_cast_to_real_warns():
    with pytest.warns(UserWarning, match="imaginary part"):
        assert autobit.tensor([1 + 2j]).neg_view().float().tolist() == [-1]


def test_cdata_tells_a_tensor_from_its_aliases():
    x = autobit.ones(2)
    tensors = x, x.contiguous(), x.detach(), x.view(2)
    assert [y._cdata == x._cdata for y in tensors] == [True, True, False, False]
