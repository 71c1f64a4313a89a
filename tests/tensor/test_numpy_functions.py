"""NumPy's functions give for a tensor what they give for its array, or refuse."""

import itertools
import warnings

import numpy as np
import pytest

import autobit as ab

MATRIX = np.array([[1.5, -2, 7], [5, 3, -0.25]])
WHOLE = np.array([[1, 0, 2], [2, 1, 1]])
ARRAYS = [
    *(MATRIX, MATRIX[0], MATRIX[None], MATRIX * (1 + 2j), np.array(2.5)),
    *(WHOLE, WHOLE > 0, WHOLE.astype(np.uint8) * 100),
]
ARGUMENTS = [(), (0,), (1,), (-1,), (0, 1), (0.5, 1.5), ([1, 0],), ((3, 2),)]
KEYWORDS = [
    *({"axis": axis} for axis in (1, (), (0, 1))),
    *({"axis": 0, "keepdims": True}, {"ddof": 1}, {"dtype": np.float32}, {"order": "F"}),
]
FORMS = [(x, {}) for x in ARGUMENTS] + list(itertools.product([(), ([1, 0],), ((3, 2),)], KEYWORDS))
# Those that could find a method or an attribute to use, and those that are built on them.
NAMES = {name for name in dir(ab.Tensor) if type(vars(np).get(name)) is type(np.sum)} - {"put"}
NAMES |= {"argwhere", "around", "array_split", "average", "count_nonzero", "flatnonzero"}
NAMES |= {"nanmax", "nanstd", "ptp", "rollaxis", "size", "shape"}


def is_same(got, wanted):
    if isinstance(wanted, list | tuple):
        is_sequence = isinstance(got, list | tuple)
        return is_sequence and len(got) == len(wanted) and all(map(is_same, got, wanted))
    got = np.asarray(got.detach() if isinstance(got, ab.Tensor) else got)
    return got.shape == np.shape(wanted) and np.allclose(got, wanted, equal_nan=True)


def attempt(function, *args, **kwargs):
    with warnings.catch_warnings(action="ignore"):
        try:
            return function(*args, **kwargs)
        except Exception:
            return None


@pytest.mark.parametrize("name", sorted(NAMES))
def test_no_function_gives_another_answer(name):
    function, wrong = getattr(np, name), []
    for array, (args, kwargs) in itertools.product(ARRAYS, FORMS):
        if (wanted := attempt(function, array.copy(), *args, **kwargs)) is not None:
            for on_tape in {False, array.dtype.kind == "f"}:
                got = attempt(function, ab.tensor(array, requires_grad=on_tape), *args, **kwargs)
                if got is not None and not is_same(got, wanted):
                    wrong.append((array, args, kwargs))
    assert not wrong


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.max(x, axis=1),
        lambda x: np.min(a=x, axis=0, keepdims=True),
        lambda x: np.sum(x, axis=()),
        lambda x: np.std(x),
        lambda x: np.var(x, 1, ddof=1),
        lambda x: np.nonzero(x > 2),
        lambda x: np.argwhere(x > 2),
        lambda x: (np.size(x), np.size(x, 1)),
    ],
)
def test_where_the_method_differs_numpy_answers(call):
    assert is_same(call(ab.tensor(-MATRIX).neg_view()), call(MATRIX))


def test_integers_are_not_rounded_to_float32():
    assert np.clip(ab.tensor([2**24 + 1]), 0.5, 1e9).tolist() == [2**24 + 1]


def test_a_method_that_agrees_keeps_the_tape():
    x = ab.tensor(MATRIX, requires_grad=True)
    (np.sum(np.mean(x, axis=0)) + np.max(x)).backward()
    assert x.grad.tolist() == [[0.5, 0.5, 1.5], [0.5, 0.5, 0.5]] and np.size(x) == 6


def test_what_numpy_cannot_do_is_refused():
    x = ab.tensor(MATRIX, requires_grad=True)
    for call in lambda: np.array_equal(x, x), lambda: np.max(x, axis=1):
        with pytest.raises(RuntimeError, match="detach"):
            call()
    with pytest.raises(ValueError, match="squeeze"):
        np.squeeze(x.detach(), 0)
    with pytest.raises(TypeError, match="no implementation"):
        np.ones(2, like=x)


def test_another_librarys_array_keeps_its_say():
    class Other:
        def __array_function__(self, function, types, args, kwargs):
            return "theirs"

    assert np.concatenate([ab.ones(1), Other()]) == "theirs"
