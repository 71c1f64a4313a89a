"""Floats become the same integers by every way, on every processor."""

import math

import numpy as np
import pytest

import autobit as ab

INTEGERS = "int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()  # noqa: SIM905
SIZES = [0, 0.9, 1, 2.5, 200, 300, 6e4, 2.0**31, 3e9, 2.0**40, 2.0**63, 1e19, 1e30, math.inf]


def whole(x, name):
    """In Python's integers."""
    limits = np.iinfo(name)
    reach = 2**63 if limits.bits == 64 or name == "uint32" else 2**31
    fits = -reach <= x < reach * (3 if name == "uint64" else 1)
    return ((int(x) if fits else -reach) - limits.min) % 2**limits.bits + limits.min


@pytest.mark.parametrize("source", [ab.float16, ab.bfloat16, ab.float32, ab.float64, ab.complex64])
@pytest.mark.parametrize("name", INTEGERS)
@pytest.mark.filterwarnings("ignore:.*imaginary part")
def test_what_is_out_of_range(source, name, generated_kernels):
    x = ab.tensor([*SIZES, *(-x for x in SIZES), math.nan], dtype=ab.float64).to(source)
    expected, dtype = [whole(y.real, name) for y in x.tolist()], getattr(ab, name)
    assert x.to(dtype).tolist() == [y.to(dtype).item() for y in x] == expected
    assert ab.empty(len(x), dtype=dtype).copy_(x).tolist() == expected
    assert ab.tensor(x.numpy(), dtype=dtype).tolist() == expected
    assert x.repeat(200).to(dtype).tolist() == expected * 200
    if source is ab.float32:
        compiled = ab.compile(lambda x: x.to(dtype), fullgraph=True)
        assert [compiled(x).tolist() for _ in range(3)] == [expected] * 3


def test_a_negative_number_wraps_in_an_unsigned_tensor():
    assert ab.full((2,), -2.0, dtype=ab.uint8).tolist() == [254, 254]
    assert ab.zeros(2, dtype=ab.uint8).fill_(-1.5).tolist() == [255, 255]
