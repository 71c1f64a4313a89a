import pytest

import autobit


@pytest.mark.parametrize("join", [autobit.cat, autobit.stack])
def test_dtypes_are_promoted(join):
    parts = [autobit.tensor([200], dtype=autobit.uint8), autobit.tensor([-1], dtype=autobit.int8)]
    assert join(parts).dtype is autobit.int16
    assert join(parts, axis=-1).flatten().tolist() == [200, -1]
    assert join([autobit.tensor([1]), autobit.ones(1).half()]).dtype is autobit.float16


def test_cat_is_channels_last_only_if_all_parts_are():
    plain = autobit.zeros(2, 3, 4, 5)
    last = plain.contiguous(memory_format=autobit.channels_last)
    assert autobit.cat([last, last], 1).is_contiguous(memory_format=autobit.channels_last)
    assert autobit.cat([last, plain], 1).is_contiguous()
    assert autobit.cat([plain.mT, plain.mT]).is_contiguous()


def test_empty_vectors_join_along_any_dimension():
    empty = autobit.tensor([], dtype=autobit.float64)
    assert autobit.cat([empty, empty], 2).shape == (0,)
    assert autobit.cat([empty, autobit.ones(1, 2)], 1).dtype is autobit.float64


def test_at_least_takes_several_tensors():
    x = autobit.ones(2)
    for widened in autobit.atleast_2d(x, x), autobit.atleast_2d([x, x]):
        assert [y.shape for y in widened] == [(1, 2), (1, 2)]


def test_broadcast_shapes():
    assert autobit.broadcast_shapes((2, 1), 3, ()) == autobit.Size([2, 3])
    assert autobit.broadcast_shapes() == ()
    with pytest.raises(RuntimeError, match="do not broadcast"):
        autobit.broadcast_shapes((2,), (3,))
