"""Generated copies and fills, against NumPy."""

import itertools

import numpy as np
import pytest

import autobit
from autobit.testing.samples import shown


@pytest.mark.parametrize("dtype", ["float32", "complex64", "int64"])
def test_transpositions(replay, vector_bytes, dtype):
    orders = list(itertools.permutations(range(3)))[1:]
    x = np.arange(9 * 3 * 21).reshape(9, 3, 21).astype(dtype)
    copies = replay(lambda x: [x.permute(o).contiguous() for o in orders], autobit.from_numpy(x))
    for copy, order in zip(copies, orders):
        np.testing.assert_array_equal(shown(copy), x.transpose(order), strict=True)


def test_a_transposition_keeps_the_payload_of_a_nan(replay):
    x = (0x7F800001 + np.arange(301 * 203, dtype=np.int32)).reshape(301, 203)
    copy = replay(lambda x: x.T.contiguous(), autobit.from_numpy(x.view("f4")), thread_count=2)
    np.testing.assert_array_equal(shown(copy).view("i4"), x.T)


def test_a_write_leaves_the_gaps_of_its_target_alone(replay, vector_bytes):
    def writes(x, z):
        x[1:, 1::2] += 1
        x[0, :37:3] = 7
        z.imag[...] *= 2
        return x, z

    arrays = np.arange(3 * 41, dtype="float32").reshape(3, 41), np.arange(41) * (1 + 1j)
    actual = replay(writes, *(autobit.tensor(x) for x in arrays))
    for got, wanted in zip(actual, writes(*arrays)):
        np.testing.assert_array_equal(shown(got), wanted)


def test_a_fill_of_windows_that_overlap_comes_after_all_reads_of_them(replay):
    def program(x):
        windows = x.unfold(0, 20, 1)
        doubled = windows * 2
        windows.fill_(0)
        return doubled

    x = np.arange(40.0)
    doubled = replay(program, autobit.tensor(x), lowered=False)
    np.testing.assert_array_equal(
        shown(doubled), 2 * np.lib.stride_tricks.sliding_window_view(x, 20)
    )


def test_windows_with_as_many_elements_as_their_buffer_do_not_cover_it(replay):
    def program(x):
        y = x + 1
        y[:4].unfold(0, 3, 1).fill_(0)
        return y * 2

    assert replay(program, autobit.arange(6.0), lowered=False).tolist() == [0, 0, 0, 0, 10, 12]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "float32", "float64"])
def test_whole_quotients_and_remainders(replay, vector_bytes, dtype):
    if "int" in dtype:
        limits = np.iinfo(dtype)
        values = np.array([limits.min, limits.max, -7, -2, -1, 0, 1, 2, 7]).astype(dtype)
        divisors = values[values != 0]
    else:
        values = np.array([0, 0.1, 1, 7, 1e-30, 1e30, np.inf, np.nan], dtype)
        values = divisors = np.concatenate([values, -values])
    names, operands = ["floor_divide", "remainder", "fmod"], (values.reshape(-1, 1), divisors)
    actual = replay(
        lambda x, y: [
            getattr(autobit, name)(x, autobit.where(y == 0, "int" in dtype, y)) for name in names
        ],
        *map(autobit.from_numpy, operands),
    )
    for name, got in zip(names, actual):
        with np.errstate(all="ignore"):
            wanted = getattr(np, name)(values[:, None], divisors + 0)
        np.testing.assert_array_equal(shown(got), wanted, strict=True)
        is_zero = wanted == 0
        np.testing.assert_array_equal(np.signbit(shown(got)[is_zero]), np.signbit(wanted[is_zero]))
