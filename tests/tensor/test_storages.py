import copy
import pickle

import numpy as np
import pytest

import autobit as ab


def test_a_storage_reads_and_writes_what_all_views_share():
    x = ab.arange(6.0).view(2, 3)
    typed, untyped = x[1].storage(), x.neg().neg().untyped_storage()
    assert bytes(untyped.tolist()) == np.arange(6, dtype="f").tobytes()
    assert (len(typed), typed.nbytes(), typed[4], typed.dtype) == (6, 24, 4, ab.float32)
    assert typed.untyped() == x.untyped_storage() != untyped
    typed[0] = 9
    typed[4:].fill_(7)
    assert x.tolist() == [[9, 1, 2], [3, 7, 7]]
    for twin in typed.clone(), copy.deepcopy(typed), pickle.loads(pickle.dumps(typed)):
        assert twin.tolist() == [9, 1, 2, 3, 7, 7]
        assert twin.data_ptr() != x.data_ptr()
    typed.copy_(untyped)
    assert x.tolist() == [[0, 1, 2], [3, 4, 5]]
    with pytest.raises(RuntimeError, match="has 3 bytes"):
        typed.copy_(ab.UntypedStorage(3))


def test_the_classes():
    assert ab.LongStorage([1, 2]).untyped().nbytes() == 16
    assert isinstance(ab.ones(1).storage(), ab.FloatStorage)
    assert not isinstance(ab.ones(1).storage(), ab.DoubleStorage)
    assert ab.is_storage(ab.UntypedStorage()) and not ab.is_storage(ab.ones(1))
    meta = ab.TypedStorage(3, dtype=ab.int16, device="meta")
    assert (meta.nbytes(), meta.data_ptr(), meta.device.type) == (6, 0, "meta")


def test_growing_brings_the_views_along_and_shrinking_harms_none():
    x = ab.arange(4.0)
    view, storage = x[2:], x.storage()
    storage.resize_(8)[3] = 9
    assert (x.storage().size(), view.tolist()) == (8, [2, 9])
    assert storage.resize_(0).size() == 0
    assert x.tolist() == [0, 1, 2, 9]


@pytest.mark.parametrize("size", [0, 1])
def test_tensors_come_back_when_their_storage_has_grown_again(size):
    x = ab.arange(3.0)
    view, storage = x[1:], x.storage()
    storage.resize_(size).resize_(3).copy_(ab.tensor([5.0, 6, 7]).storage())
    assert (x.tolist(), view.tolist()) == ([5, 6, 7], [6, 7])


def test_sharing_keeps_views_bits_and_the_tape():
    weight = ab.tensor([1j, 2, 3], requires_grad=True)
    data, view, loss = weight.data, weight.detach().conj()[:2], weight.abs().square().sum()
    assert not weight.is_shared()
    assert weight.share_memory_() is weight
    assert data.is_shared() and view.is_shared() and view.is_conj()
    loss.backward()
    assert weight.grad.tolist() == [2j, 4, 6]
    data.mul_(2)
    assert (view.tolist(), weight.tolist()) == ([-2j, 4], [2j, 4, 6])
    for twin in copy.deepcopy(view), pickle.loads(pickle.dumps(view)):
        assert twin.tolist() == [-2j, 4] and not twin.is_shared()
    assert ab.empty(0).share_memory_().is_shared()


def test_a_write_after_sharing_is_still_noticed_by_the_tape():
    x, weight = ab.ones(2), ab.ones(2, requires_grad=True)
    loss = (x * weight).sum()
    x.share_memory_().add_(1)
    with pytest.raises(RuntimeError, match=r"in-?place"):
        loss.backward()


def test_a_tensor_can_be_put_on_a_storage():
    x = ab.arange(6.0)
    window = ab.empty(0).set_(x[4:].untyped_storage(), 1, (2, 2), (1, 2))
    x[1] = 9
    assert window.tolist() == [[9, 3], [2, 4]]
    with pytest.raises(RuntimeError, match="got a storage of"):
        ab.empty(0).long().set_(x.storage())
    out = x.new(x.untyped_storage()._new_shared(48)).resize_(2, 6)
    assert ab.stack([x, x], out=out).is_shared()
    assert out[1].tolist() == x.tolist()
