import operator

import numpy as np
import pytest

import autobit as torch

AUGMENTED = [
    "iadd",
    "isub",
    "imul",
    "ifloordiv",
    "imod",
    "iand",
    "ior",
    "ixor",
    "ilshift",
    "irshift",
]


@pytest.mark.parametrize("name", [*AUGMENTED, "itruediv"])
def test_augmented_operators_write_in_place(name):
    array = np.array([-7, 12.0 if name == "itruediv" else 12])
    x = torch.tensor(array)
    assert getattr(operator, name)(x, 3) is x
    assert x.tolist() == getattr(operator, name)(array, 3).tolist()


@pytest.mark.parametrize(("dtype", "width"), [("float32", 4), ("int32", 4), ("float64", 8)])
def test_negating_one_column_in_place(dtype, width):
    array = np.arange(40 * width, dtype=dtype).reshape(40, width)
    x = torch.tensor(array)
    x[:, 0].neg_()
    assert x[:, 0].tolist() == (0 - array[:, 0]).tolist()


def test_a_coefficient_does_not_change_the_dtype():
    x = torch.ones(())
    assert x.add(x, alpha=torch.tensor(2.0, dtype=torch.float64)).dtype is torch.float32
    mask = torch.tensor([True, False])
    assert mask.add(~mask, alpha=0).tolist() == [True, False]


def test_lerp_is_exact_at_both_ends():
    start, end = torch.tensor([1e8, 1.0]), torch.tensor([1.0, 1e8])
    assert start.lerp(end, 0).tolist() == [1e8, 1.0]
    assert start.lerp(end, 1).tolist() == [1.0, 1e8]


def test_a_zero_divisor_is_found_before_anything_is_written():
    x, divisor = torch.full((20000,), 8), torch.full((20000,), 2)
    divisor[-1] = 0
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        x //= divisor
    assert (x.numpy() == 8).all()


def test_whole_division_keeps_all_64_bits():
    x = torch.tensor([-(2**62) - 3])
    assert x.div(2, rounding_mode="trunc").item() == -(2**61) - 1
    assert (x // 2).item() == -(2**61) - 2


def test_rounding_to_more_places_than_a_float_has():
    x = torch.tensor([0.0, 1.5, 2.0**127])
    assert x.round(decimals=400).tolist() == [0, 1.5, 2.0**127]
    assert x.round(decimals=-400).tolist() == [0, 0, 0]


def test_a_coefficient_may_come_before_what_it_scales():
    x, a, b = (torch.tensor([value]) for value in (1.0, 6.0, 3.0))
    assert [torch.add(x, 2, a).item(), x.sub(2, a).item()] == [13, -11]
    assert [torch.addcmul(x, 2, a, b).item(), x.clone().addcdiv_(2, a, b).item()] == [37, 5]
    with pytest.raises(TypeError, match="by keyword"):
        x.add_(a, 2)
    with pytest.raises(TypeError, match="once"):
        x.add_(2, a, alpha=3)
