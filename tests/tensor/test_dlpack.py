import numpy as np
import pytest

import autobit as ab
from autobit.utils import dlpack


class BeforeVersions:
    """An array of a library whose `__dlpack__` knows only `stream`."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


SOURCES = pytest.mark.parametrize(
    "offer",
    [
        lambda x: x,
        lambda x: x.__dlpack__(),
        lambda x: x.__dlpack__(max_version=(1, 0)),
        BeforeVersions,
    ],
    ids=["array", "capsule", "versioned capsule", "older library"],
)


@SOURCES
@pytest.mark.parametrize("make", [np.zeros, ab.zeros])
@pytest.mark.parametrize("copy", [None, False, True])
def test_writes_reach_the_source_unless_it_is_copied(offer, make, copy):
    source = make((2, 4))
    x = ab.from_dlpack(offer(source[:, 1::2].T), copy=copy).add_(1)
    assert x.tolist() == [[1, 1], [1, 1]]
    assert source.tolist() == [[0, not copy] * 2] * 2


@SOURCES
@pytest.mark.parametrize("shape", [(), (0, 3), (1000,)])
def test_the_memory_outlives_its_source(offer, shape):
    x = ab.from_dlpack(offer(np.full(shape, 7, np.int16)))
    np.zeros(shape, np.int16)
    assert x.equal(ab.full(shape, 7, dtype=ab.int16))


@SOURCES
def test_negative_strides_need_a_copy(offer):
    array = np.arange(3)[::-1]
    for copy in None, True:
        assert ab.from_dlpack(offer(array), copy=copy).tolist() == [2, 1, 0]
    with pytest.raises(BufferError, match="negative"):
        ab.from_dlpack(offer(array), copy=False)


def test_read_only_memory_stays_so():
    array = np.frombuffer(bytes(8))
    for source in array, array.__dlpack__(max_version=(1, 0)), ab.from_numpy(array):
        with pytest.raises(RuntimeError, match="read-only"):
            ab.from_dlpack(source).add_(1)
    assert ab.from_dlpack(array, copy=True).add_(1).item() == 1 and array[0] == 0
    with pytest.raises(BufferError):
        dlpack.to_dlpack(ab.from_numpy(array))


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_is_consumed_once(version):
    ab.from_dlpack(capsule := ab.ones(1).__dlpack__(max_version=version))
    with pytest.raises(RuntimeError, match="only once"):
        ab.from_dlpack(capsule)


def test_to_dlpack_shares_memory_and_no_history():
    x = ab.ones(2, requires_grad=True)
    shared = dlpack.from_dlpack(dlpack.to_dlpack(x)).mul_(3)
    assert x.tolist() == [3, 3] and not shared.requires_grad
    assert x.__dlpack_device__() == (dlpack.DLDeviceType.kDLCPU, 0)
    with pytest.raises(TypeError, match="to_dlpack"):
        dlpack.to_dlpack(np.ones(1))


@pytest.mark.parametrize(("view", "bit"), [(ab.conj, "conj"), (ab.neg_view, "neg")])
def test_to_dlpack_refuses_a_bit(view, bit):
    with pytest.raises(BufferError, match=f"resolve_{bit}"):
        dlpack.to_dlpack(view(ab.tensor([1j])))
