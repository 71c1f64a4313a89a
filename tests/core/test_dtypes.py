import copy
import pickle

import numpy as np
import pytest

import autobit as ab
from autobit.core import dtypes
from autobit.testing.opinfo import ALL


@pytest.fixture
def restored_default():
    yield
    ab.set_default_dtype(ab.float32)


@pytest.mark.parametrize("dtype", [*ALL, ab.uint16, ab.uint32], ids=str)
def test_a_dtype_is_one_object_that_describes_itself(dtype):
    numpy_dtype = ab.zeros(1, dtype=dtype).numpy().dtype
    assert pickle.loads(pickle.dumps(dtype)) is copy.deepcopy(dtype) is dtype
    assert getattr(ab, numpy_dtype.name) is dtype and repr(dtype) == f"autobit.{numpy_dtype}"
    assert dtype.itemsize == numpy_dtype.itemsize
    assert dtype.is_floating_point == ("float" in numpy_dtype.name)
    assert dtype.is_complex == np.issubdtype(numpy_dtype, np.complexfloating)
    assert dtype.is_signed == (numpy_dtype.kind not in "bu")


def test_real_and_complex_partners():
    for real, whole in (ab.float32, ab.complex64), (ab.float64, ab.complex128):
        assert real.to_complex() is whole.to_complex() is whole
        assert real.to_real() is whole.to_real() is real


def test_the_default_dtype_reaches_python_numbers_and_factories(restored_default):
    ab.set_default_dtype(ab.float64)
    made = ab.tensor(1.0), ab.zeros(1), ab.rand(1), ab.Tensor([1]), ab.tensor(1) * 0.5
    assert {x.dtype for x in made} == {ab.get_default_dtype()} == {ab.float64}
    assert ab.tensor(1j).dtype is ab.complex128


@pytest.mark.parametrize("given", [ab.int64, ab.complex64, "float64", None])
def test_only_a_float_can_be_the_default(given):
    with pytest.raises(TypeError, match="set_default_dtype"):
        ab.set_default_dtype(given)
    assert ab.get_default_dtype() is ab.float32


def test_python_types_stand_for_their_widest_dtype():
    found = [dtypes.as_dtype("op", given) for given in (bool, int, float, complex)]
    assert found == [ab.bool, ab.int64, ab.float64, ab.complex128]


@pytest.mark.parametrize("given", ["float32", np.float32, 4])
def test_other_things_are_no_dtype(given):
    with pytest.raises(TypeError, match="op: dtype is"):
        dtypes.as_dtype("op", given)


def test_limits():
    half = ab.finfo(ab.float16)
    assert (half.bits, half.eps, half.max, half.min, half.tiny) == (
        16,
        2**-10,
        65504,
        -65504,
        2**-14,
    )
    assert ab.finfo().eps == ab.finfo(ab.complex64).eps == 2**-23
    assert (ab.iinfo(ab.int8).min, ab.iinfo(ab.int64).max) == (-128, 2**63 - 1)
    for info, dtype in (ab.finfo, ab.int32), (ab.iinfo, ab.float32), (ab.iinfo, ab.bool):
        with pytest.raises(TypeError):
            info(dtype)
