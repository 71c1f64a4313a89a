import numpy as np
import pytest

import autobit
from autobit.tensor.rare_ops import FAMILY_OF


def pair():
    return [autobit.tensor([1.0, -4.0]), autobit.tensor(9.0)]


@pytest.mark.parametrize(
    ("name", "args", "kwargs", "expected"),
    [
        ("add", [pair()], {"alpha": 2}, [[3, -12], 27]),
        ("mul", [[2, 3]], {}, [[2, -8], 27]),
        ("mul", [autobit.tensor(2.0)], {}, [[2, -8], 18]),
        ("div", [], {"scalars": [2, 3]}, [[0.5, -2], 3]),
        ("addcmul", [pair(), pair(), autobit.tensor([2.0, 0.0])], {}, [[3, 28], 9]),
        (
            "addcdiv",
            [],
            {"value": 2, "tensor2": [2 * x for x in pair()], "tensor1": pair()},
            [[2, -3], 10],
        ),
        ("maximum", [0.0], {}, [[1, 0], 9]),
        ("minimum", [[-x for x in pair()]], {}, [[-1, -4], -9]),
        ("lerp", [[3 * x for x in pair()]], {"weight": 0.5}, [[2, -8], 18]),
        ("pow", [2], {}, [[1, 16], 81]),
        ("neg", [], {}, [[-1, 4], -9]),
    ],
)
def test_both_forms_act_on_each_tensor(name, args, kwargs, expected):
    given = pair()
    assert [
        x.tolist() for x in getattr(autobit, f"_foreach_{name}")(given, *args, **kwargs)
    ] == expected
    assert [x.tolist() for x in given] == [[1, -4], 9]
    getattr(autobit, f"_foreach_{name}_")(given, *args, **kwargs)
    assert [x.tolist() for x in given] == expected


def test_reductions_and_a_number_as_the_base():
    assert [x.item() for x in autobit._foreach_norm(pair(), np.inf)] == [4, 9]
    assert [x.item() for x in autobit._foreach_powsum(pair(), 3)] == [65, 729]
    assert [x.tolist() for x in autobit._foreach_pow(2.0, pair())] == [[2, 1 / 16], 512]


def test_each_name_stands_for_a_method():
    names = {x.removeprefix("_foreach_") for x in FAMILY_OF if x.startswith("_foreach_")}
    assert {x for x in names if not hasattr(autobit.Tensor, x)} == {
        "maximum_",
        "minimum_",
        "powsum",
    }


def test_bad_lists_change_nothing():
    given = pair()
    with pytest.raises(RuntimeError, match=r"lengths \[2, 1\]"):
        autobit._foreach_add_(given, [1.0])
    with pytest.raises(TypeError, match="expected a tensor"):
        autobit._foreach_zero_([given[0], None])
    with pytest.raises(TypeError, match="not a list"):
        autobit._foreach_zero_(given[0])
    assert given[0].tolist() == [1, -4]
