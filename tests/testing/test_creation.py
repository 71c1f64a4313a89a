import pytest

import autobit
from autobit.testing import make_tensor
from autobit.testing.opinfo import NUMERIC


@pytest.mark.parametrize("dtype", NUMERIC, ids=str)
def test_values_lie_in_the_range(dtype):
    x = make_tensor(20, 30, dtype=dtype, low=2, high=5)
    assert (x.shape, x.dtype) == ((20, 30), dtype)
    assert 2 <= x.numpy().real.min() < 2.5
    assert 4 <= x.numpy().real.max() <= (4.5 if dtype.itemsize == 1 else 5)


def test_bounds_are_cut_to_the_dtype():
    assert make_tensor(500, dtype=autobit.uint8, low=-5, high=1e9).numpy().max() > 200
    assert make_tensor(500, dtype=autobit.float16, high=autobit.inf).isfinite().all()


def test_options():
    assert make_tensor(200, dtype=autobit.int8, low=-1, high=2, exclude_zero=True).numpy().all()
    assert not make_tensor((2, 3), dtype=autobit.bool, noncontiguous=True).is_contiguous()
    assert make_tensor((), dtype=autobit.complex64, requires_grad=True).requires_grad
    image = make_tensor(2, 3, 4, 5, dtype=autobit.float32, memory_format=autobit.channels_last)
    assert image.stride() == (60, 1, 15, 3)


def test_follows_the_seed():
    autobit.manual_seed(3)
    first, second = (make_tensor(4, dtype=autobit.float32).tolist() for _ in range(2))
    autobit.manual_seed(3)
    assert make_tensor(4, dtype=autobit.float32).tolist() == first != second


@pytest.mark.parametrize(
    "options",
    [
        {"low": 3, "high": 3},
        {"low": autobit.nan},
        {"requires_grad": True},
        {"noncontiguous": True, "memory_format": autobit.contiguous_format},
    ],
)
def test_bad_arguments(options):
    with pytest.raises(ValueError, match="make_tensor"):
        make_tensor(2, dtype=autobit.int32, **options)
