import itertools

import numpy as np
import pytest

import autobit as ab

DTYPES = {
    "b": ab.bool,
    "u1": ab.uint8,
    "i1": ab.int8,
    "i2": ab.int16,
    "i4": ab.int32,
    "i8": ab.int64,
    "f2": ab.float16,
    "f4": ab.float32,
    "f8": ab.float64,
    "c8": ab.complex64,
    "c16": ab.complex128,
}

# Rows and columns are in the order of DTYPES. The higher category wins; within one, and between
# floats and complex numbers, the result is the narrowest dtype that holds both.
TENSOR_AND_TENSOR = """
    b   u1  i1  i2  i4  i8  f2  f4  f8  c8  c16
    u1  u1  i2  i2  i4  i8  f2  f4  f8  c8  c16
    i1  i2  i1  i2  i4  i8  f2  f4  f8  c8  c16
    i2  i2  i2  i2  i4  i8  f2  f4  f8  c8  c16
    i4  i4  i4  i4  i4  i8  f2  f4  f8  c8  c16
    i8  i8  i8  i8  i8  i8  f2  f4  f8  c8  c16
    f2  f2  f2  f2  f2  f2  f2  f4  f8  c8  c16
    f4  f4  f4  f4  f4  f4  f4  f4  f8  c8  c16
    f8  f8  f8  f8  f8  f8  f8  f8  f8  c16 c16
    c8  c8  c8  c8  c8  c8  c8  c8  c16 c8  c16
    c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16
"""
# A 0-dim tensor (column) counts only if its category is higher, and a float keeps its precision.
# Where PyTorch gives complex32, which autobit lacks, the result is complex64.
TENSOR_AND_ZERO_DIM = """
    b   u1  i1  i2  i4  i8  f2  f4  f8  c8  c16
    u1  u1  u1  u1  u1  u1  f2  f4  f8  c8  c16
    i1  i1  i1  i1  i1  i1  f2  f4  f8  c8  c16
    i2  i2  i2  i2  i2  i2  f2  f4  f8  c8  c16
    i4  i4  i4  i4  i4  i4  f2  f4  f8  c8  c16
    i8  i8  i8  i8  i8  i8  f2  f4  f8  c8  c16
    f2  f2  f2  f2  f2  f2  f2  f2  f2  c8  c8
    f4  f4  f4  f4  f4  f4  f4  f4  f4  c8  c8
    f8  f8  f8  f8  f8  f8  f8  f8  f8  c16 c16
    c8  c8  c8  c8  c8  c8  c8  c8  c8  c8  c8
    c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16
"""
# The columns are a bool, an int, a float and a complex number.
TENSOR_AND_NUMBER = """
    b   i8  f4  c8
    u1  u1  f4  c8
    i1  i1  f4  c8
    i2  i2  f4  c8
    i4  i4  f4  c8
    i8  i8  f4  c8
    f2  f2  f2  c8
    f4  f4  f4  c8
    f8  f8  f8  c16
    c8  c8  c8  c8
    c16 c16 c16 c16
"""


def ones(shape):
    return [ab.ones(shape, dtype=dtype) for dtype in DTYPES.values()]


@pytest.mark.parametrize(
    ("table", "rows", "columns"),
    [
        (TENSOR_AND_TENSOR, ones(1), ones(1)),
        (TENSOR_AND_TENSOR, ones(()), ones(())),
        (TENSOR_AND_ZERO_DIM, ones(1), ones(())),
        (TENSOR_AND_NUMBER, ones(1), [True, 1, 1.0, 1j]),
        (TENSOR_AND_NUMBER, ones(()), [np.True_, np.int8(1), np.float64(1), np.complex128(1)]),
    ],
    ids=["tensors", "both 0-dim", "one 0-dim", "numbers", "NumPy scalars"],
)
def test_result_type(table, rows, columns):
    for (x, y), name in zip(itertools.product(rows, columns), table.split(), strict=True):
        assert ab.result_type(x, y) is ab.result_type(y, x) is (x * y).dtype is DTYPES[name], (x, y)


def test_promote_types():
    found = itertools.starmap(ab.promote_types, itertools.product(DTYPES.values(), repeat=2))
    assert list(found) == [DTYPES[name] for name in TENSOR_AND_TENSOR.split()]


def test_a_cast_may_lose_precision_but_not_a_category():
    category = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
    for source, target in itertools.product(DTYPES, repeat=2):
        allowed = category[source[0]] <= category[target[0]]
        assert ab.can_cast(DTYPES[source], DTYPES[target]) == allowed


def test_other_operands_are_refused():
    with pytest.raises(TypeError, match="got list"):
        ab.result_type(ab.ones(1), [1])
