"""uint16, uint32 and uint64 over their whole range, against Python's integers."""

import operator

import numpy as np
import pytest

import autobit as ab

DTYPES = [ab.uint16, ab.uint32, ab.uint64]
ARITHMETIC = "add sub mul floordiv mod and_ or_ xor lt le eq gt".split()  # noqa: SIM905


def edges(dtype):
    top = 256**dtype.itemsize
    return top, [1, 3, top // 2 - 1, top // 2, top // 2 + 1, top - 2, top - 1]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("repeats", [1, pytest.param(600, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic(dtype, repeats, name):
    function, (top, values) = getattr(operator, name), edges(dtype)
    x = ab.tensor(values * repeats, dtype=dtype)
    for other in 3, top // 2, top - 1:
        for y in other, ab.full_like(x, other), ab._neg_view(ab.full_like(x, top - other)):
            assert function(x, y)[-7:].tolist() == [function(n, other) % top for n in values]


@pytest.mark.parametrize("dtype", DTYPES)
def test_conversion_order_and_indexing(dtype):
    top, values = edges(dtype)
    x = ab.tensor(values, dtype=dtype)
    assert x.tolist() == x.flip(0).sort().values.tolist() == ab.tensor(list(x)).tolist() == values
    assert (x.max().item(), x.argmax().item(), (x >> 1)[-1].item()) == (top - 1, 6, top // 2 - 1)
    assert x.clamp(max=top - 2)[-1].item() == top - 2 and x[x > top // 2].tolist() == values[4:]
    assert ab.cat([x, ab._neg_view(x)]).tolist() == values + [top - n for n in values]
    assert x[:4].sum().item() == (top + 3) % 2**64 and x.double().tolist() == [*map(float, values)]
    assert ab.searchsorted(x, top - 2).item() == 5 and ab.isin(x, top - 1).sum().item() == 1
    assert ab.searchsorted(x, x).tolist() == [*range(7)] and ab.isin(top - 1, x).item()
    x[0] = top - 1
    assert x[[0]].item() == top - 1 and str(top - 1) in repr(x)
    for length in 1, 5000:
        large = ab.full((length,), 0.75 * top, dtype=ab.float64)
        assert large.to(dtype)[-1].item() == top // 4 * 3


@pytest.mark.parametrize("dtype", DTYPES)
def test_draws_reach_the_upper_half(dtype):
    top = edges(dtype)[0]
    drawn = ab.randint(top - 4, top, (200,), dtype=dtype)
    assert set(drawn.tolist()) == set(range(top - 4, top))


@pytest.mark.parametrize("dtype", DTYPES)
def test_they_meet_only_floats_and_themselves(dtype):
    x = ab.ones(2, dtype=dtype)
    assert [(x + y).dtype for y in (x, 1, 0.5, ab.ones(2).half())] == [
        *(dtype, dtype, ab.float32, ab.float16)
    ]
    for other in ab.bool, ab.uint8, ab.int64:
        with pytest.raises(RuntimeError, match="promotion"):
            x + ab.ones(2, dtype=other)


def test_uint64_is_never_compared_through_int64():
    x = ab.tensor([2**64 - 1], dtype=ab.uint64)
    for pair in (x, ab.tensor(-1)), (x, np.int64(-1)), (ab.tensor([-1]), x[0]):
        with pytest.raises(RuntimeError, match="no dtype holds"):
            ab.eq(*pair)
    with pytest.raises(OverflowError, match="uint64"):
        x.eq(-1)
    with pytest.raises(IndexError, match="uint64"):
        ab.ones(3)[x]


def test_an_array_keeps_its_dtype_only_where_that_is_asked_for():
    array = np.array([65535], np.uint16)
    for kept in ab.from_numpy(array), ab.as_tensor(array, ab.uint16):
        assert kept.dtype is ab.uint16 and np.shares_memory(kept.numpy(), array)
    for widen in ab.tensor, ab.as_tensor, ab.asarray, ab.from_dlpack:
        assert (widen(array) + 1).tolist() == [65536]


@pytest.mark.parametrize("dtype", DTYPES)
def test_they_meet_an_array_of_their_own_dtype(dtype):
    x = ab.tensor([ab.iinfo(dtype).max], dtype=dtype)
    assert (x - x.numpy()).tolist() == [0] and (x == x.numpy()).all()
