from math import inf, nan

import pytest

import autobit as ab


@pytest.fixture(autouse=True)
def default_options():
    yield
    ab.set_printoptions(profile="default")


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: ab.tensor(3), "3"),
        (lambda: ab.tensor([True, False]), "[ True, False]"),
        (lambda: ab.tensor([-0.0, 10, nan]), "[-0., 10., nan]"),
        (lambda: ab.tensor([1.5, -inf]), "[1.5000,   -inf]"),
        (lambda: ab.tensor([1e-5, 1]), "[1.0000e-05, 1.0000e+00]"),
        (lambda: ab.tensor([1.5 + 2j, -3 - 40j]), "[ 1.5000+2.j, -3.0000-40.j]"),
        (lambda: ab.tensor([[1, 20], [300, 4]]), "[[  1,  20],\n        [300,   4]]"),
        (lambda: ab.ones(1, dtype=ab.float16), "[1.], dtype=autobit.float16"),
        (lambda: ab.ones(0), "[]"),
        (lambda: ab.ones(0, 3, dtype=ab.int64), "[], size=(0, 3), dtype=autobit.int64"),
        (lambda: ab.ones((), requires_grad=True), "1., requires_grad=True"),
        (lambda: ab.ones((), requires_grad=True) * 2, "2., grad_fn=<MulBackward>"),
        (lambda: ab.tensor(1 + 2j).conj().neg_view(), "-1.+2.j, neg=True, conj=True"),
        (lambda: ab.arange(1001), "[   0,    1,    2,  ...,  998,  999, 1000]"),
    ],
)
def test_text(make, text):
    assert repr(make()) == str(make()) == f"tensor({text})"


def test_long_rows_and_remarks_wrap():
    ab.set_printoptions(linewidth=30)
    assert repr(ab.arange(10, 20, dtype=ab.int32)).splitlines() == [
        "tensor([10, 11, 12, 13, 14,",
        "        15, 16, 17, 18, 19],",
        "       dtype=autobit.int32)",
    ]


def test_a_huge_view_is_summarised_without_being_resolved():
    ab.set_printoptions(edgeitems=1)
    assert repr(ab.ones(1).neg_view().expand(10**8, 10**8)).splitlines() == [
        "tensor([[-1.,  ..., -1.],",
        "        ...,",
        "        [-1.,  ..., -1.]], neg=True)",
    ]
    assert repr(ab.ones(1).expand((2,) * 50)).startswith("tensor([...], size=(2, 2,")


def test_options():
    x = ab.tensor([1e-5, 0.5])
    ab.set_printoptions(precision=2, sci_mode=False)
    assert repr(x) == "tensor([0.00, 0.50])"
    ab.set_printoptions(profile="full")
    assert "..." not in repr(ab.zeros(1001))
    for options in {"precision": -1}, {"profile": "long"}:
        with pytest.raises(ValueError, match="set_printoptions"):
            ab.set_printoptions(**options)


def test_the_parts_from_which_subclasses_make_their_own_text():
    parts, x = ab._tensor_str, ab.arange(6).reshape(2, 3)
    assert parts._tensor_str(x, 2) == "[[0, 1, 2],\n   [3, 4, 5]]"
    assert parts._add_suffixes("E([0]", ["a=1", "b=2"], 2, True) == "E([0],\n  a=1, b=2)"
    assert parts._str_intern(x, tensor_contents="?") == "tensor(?)"
    before = parts.get_printoptions()
    with parts.printoptions(threshold=3, edgeitems=1):
        assert "..." in repr(x)
        parts.PRINT_OPTS.threshold = inf
        assert "..." not in repr(x)
    assert parts.get_printoptions() == before
