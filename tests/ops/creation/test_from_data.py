import numpy as np
import pytest

import autobit as ab


@pytest.mark.parametrize(
    ("data", "dtype", "shape"),
    [
        (True, ab.bool, ()),
        ([True, 2], ab.int64, (2,)),
        ([[1], [2.5]], ab.float32, (2, 1)),
        ((1, 2j), ab.complex64, (2,)),
        ([], ab.float32, (0,)),
        ([[], []], ab.float32, (2, 0)),
        (range(3), ab.int64, (3,)),
        (np.float64(1), ab.float64, ()),
        ([np.float64(1), 2.0], ab.float64, (2,)),
        ([np.float16(1), 2], ab.float16, (2,)),
        ([np.uint8(1), np.int8(1)], ab.int16, (2,)),
        ([np.ones(3), np.ones(3)], ab.float64, (2, 3)),
        ([np.ones(2, np.int8), [1, 2]], ab.int64, (2, 2)),
        ([ab.ones(1), ab.ones((), dtype=ab.float64, requires_grad=True)], ab.float64, (2,)),
        (np.ones(2, np.uint16), ab.int32, (2,)),
    ],
)
def test_inferred_dtype_and_shape(data, dtype, shape):
    x = ab.tensor(data)
    assert (x.dtype, x.shape, x.requires_grad) == (dtype, shape, False)


def test_values_are_rounded_once():
    assert ab.tensor([0.1], dtype=ab.float64).item() == 0.1
    assert ab.tensor([2**62 + 1, 1.5], dtype=ab.int64).tolist() == [2**62 + 1, 1]
    assert ab.tensor([1e40]).item() == np.inf


def test_a_list_that_holds_itself_is_refused():
    loop = []
    loop += [loop, loop]
    with pytest.raises(ValueError, match="too many dimensions"):
        ab.tensor(loop)


def test_who_shares_memory():
    array = np.zeros(2)
    shared = ab.from_numpy(array), ab.as_tensor(array), ab.asarray(array, copy=False)
    copies = ab.tensor(array), ab.asarray(array, copy=True), ab.as_tensor(array, ab.float32)
    array[0] = 1
    assert [x[0].item() for x in shared + copies] == [1, 1, 1, 0, 0, 0]
    for data, dtype in ([1.0], None), (array, ab.float32):
        with pytest.raises(ValueError, match="cannot share"):
            ab.asarray(data, dtype=dtype, copy=False)


def test_who_keeps_history():
    x = ab.ones(2, requires_grad=True)
    assert ab.as_tensor(x) is x and ab.as_tensor(x, ab.float64).grad_fn
    assert not ab.tensor(x).requires_grad
    assert not ab.asarray(x, requires_grad=False).requires_grad and x.requires_grad


def test_buffers():
    buffer = bytearray(8)
    ab.asarray(buffer, dtype=ab.int16).fill_(-1)
    assert buffer == b"\xff" * 8
    with pytest.raises(ValueError, match="whole, aligned"):
        ab.frombuffer(b"123", dtype=ab.int16)


@pytest.mark.parametrize(
    ("array", "error", "words"),
    [
        (np.arange(3.0).astype(np.dtype(float).newbyteorder()), ValueError, "byte order"),
        (np.arange(3)[::-1], ValueError, "negative"),
        (np.ones(3, [("a", "f4"), ("b", "i2")])["a"], ValueError, "item size"),
        (np.zeros(13, np.uint8)[1:].view(np.float32), ValueError, "unaligned"),
    ],
)
def test_memory_that_cannot_be_shared_is_refused_or_copied(array, error, words):
    with pytest.raises(error, match=words):
        ab.from_numpy(array)
    for copy in ab.tensor(array), ab.as_tensor(array), ab.zeros(3, dtype=ab.int8) + array:
        assert copy.tolist() == array.tolist()


def test_a_read_only_array_is_shared_but_never_written():
    x = ab.from_numpy(np.broadcast_to(np.arange(2.0), (3, 2)))
    assert x.sum().item() == 3
    with pytest.raises(RuntimeError, match="read-only"):
        x[0].add_(1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_reshaping_an_array_object_leaves_the_tensor_alone():
    array = np.zeros(6)
    x = ab.from_numpy(array)
    array.shape = x.numpy().shape = np.asarray(x).shape = (2, 3)
    assert x.shape == (6,)


def test_calling_a_tensor_class():
    assert (ab.Tensor().shape, ab.Tensor(2, 3).shape) == ((0,), (2, 3))
    assert ab.Tensor(ab.Size([2, 3])).shape == (2, 3)
    assert ab.Tensor((2, 3)).tolist() == [2, 3] and ab.Tensor(np.ones(2)).dtype is ab.float32
    assert ab.LongTensor([1.7]).tolist() == ab.ones(1, dtype=ab.int8).new([1]).tolist() == [1]
    assert isinstance(ab.ones(1), ab.FloatTensor) and not isinstance(ab.ones(1), ab.DoubleTensor)
    assert ab.ones(1).type(ab.ByteTensor).dtype is ab.uint8
    for call in lambda: ab.Tensor(2.5), lambda: ab.LongTensor(ab.ones(2)):
        with pytest.raises(TypeError):
            call()


def test_a_subclass_shares_memory_and_history():
    class Tagged(ab.Tensor):
        pass

    x = ab.ones(2, requires_grad=True)
    for tagged in Tagged(x), x.as_subclass(Tagged):
        assert type(tagged) is Tagged and tagged.data_ptr() == x.data_ptr()
        (tagged * 2).sum().backward()
    assert type(x) is ab.Tensor and x.grad.tolist() == [4, 4]
    assert type(Tagged([1.0])) is Tagged and ab.Tensor._make_subclass(Tagged, x * 2, True).is_leaf


@pytest.mark.parametrize(
    "data", [3, -0.0, [1, 2], [1e60, 0.1], [2**63 - 1], [-(2**63)], [1, 2.5], [True, 2], []]
)
@pytest.mark.parametrize("dtype", [None, ab.float32, ab.float64, ab.bool])
def test_a_flat_list_is_like_the_row_of_a_nested_one(data, dtype):
    flat, nested = ab.tensor(data, dtype=dtype), ab.tensor([data], dtype=dtype)[0]
    assert (flat.dtype, repr(flat.tolist())) == (nested.dtype, repr(nested.tolist()))


@pytest.mark.parametrize("data", [2**63, [1, 2**63], [-1, 2**63], [2**70]])
def test_an_integer_beyond_64_bits_is_refused(data):
    with pytest.raises(ValueError, match="overflow"):
        ab.tensor(data)
