import pytest

import autobit


@pytest.mark.parametrize(
    ("name", "error"),
    [("_check", RuntimeError), ("_check_value", ValueError), ("_check_index", IndexError)],
)
def test_a_check_builds_its_message_only_on_failing(name, error):
    getattr(autobit, name)(True, lambda: 1 / 0)
    with pytest.raises(error, match="too big"):
        getattr(autobit, name)(False, lambda: "too big")


def test_assertions_on_tensors_and_sizes():
    mask = autobit.tensor([True, False])
    autobit._assert(mask.any(), "none")
    with pytest.raises(AssertionError, match="not all"):
        autobit._assert(mask.all(), "not all")
    with pytest.raises(KeyError):
        autobit._check_tensor_all_with(KeyError, mask)
    with pytest.raises(TypeError, match="pass a bool"):
        autobit._check(mask.any())
    with pytest.raises(RuntimeError, match="zero"):
        autobit._assert_async(mask[1], "zero")
    with pytest.raises(RuntimeError, match="got -1"):
        autobit.sym_constrain_range_for_size(-1)


def test_sizes_are_plain_numbers():
    found = (
        autobit.sym_max(3, 2.0),
        autobit.sym_min(3, 2),
        autobit.sym_int(-2.5),
        autobit.sym_sum([1, 2]),
    )
    assert repr(found) == "(3.0, 2, -2, 3)"


def test_gradients_follow_the_branch_and_the_loop():
    x = autobit.tensor(3.0, requires_grad=True)
    chosen = autobit.cond(x > 0, autobit.square, autobit.neg, (x,))
    _, power = autobit.while_loop(lambda n, y: n < 2, lambda n, y: (n + 1, y * x), (0, chosen))
    assert autobit.autograd.grad(power, x)[0].item() == 4 * 3**3
