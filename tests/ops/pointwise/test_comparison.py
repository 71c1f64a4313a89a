import numpy as np
import pytest

import autobit as torch


@pytest.mark.parametrize("other", [None, "one"])
def test_a_tensor_differs_from_what_is_no_number(other):
    x = torch.ones(2)
    assert (x == other) is False
    assert (x != other) is True
    with pytest.raises(TypeError):
        _ = x < other


@pytest.mark.parametrize("name", ["isnan", "isinf", "isfinite", "signbit"])
def test_predicates_fill_a_strided_out(name):
    array = np.tile([1, -np.inf, np.nan], 50)
    out = torch.zeros(150, 2, dtype=torch.bool)
    getattr(torch, name)(torch.tensor(array), out=out[:, 0])
    assert out.tolist() == [[found, False] for found in getattr(np, name)(array)]


def test_tensors_hash_by_identity():
    x = torch.ones(2)
    assert len({x, x, x.clone()}) == 2


def test_numbers_outside_the_dtype_do_not_wrap():
    x = torch.tensor([0, 44, 255], dtype=torch.uint8)
    assert (x > -3).tolist() == [True, True, True]
    assert (x == 300).tolist() == [False, False, False]
    assert x.clamp(-1, 300).tolist() == [0, 44, 255]
