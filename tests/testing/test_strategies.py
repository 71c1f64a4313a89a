import numpy as np
import pytest
from hypothesis import find, given, settings, strategies as st

import autobit
from autobit.testing import assert_close, strategies

FEW = settings(max_examples=40)
SEARCH = settings(max_examples=500, phases=["generate"])


@pytest.mark.parametrize(
    "is_odd",
    [
        lambda x: x.is_neg() and x.is_conj(),
        lambda x: x.is_conj() and not x.is_neg(),
        lambda x: x.ndim == 2 and x.numel() > 3 and 0 < x.stride(0) < x.stride(1),
        lambda x: x.numel() > 1 and min(x.stride()) > 1,
        lambda x: x.numel() > 1 and 0 in x.stride(),
        lambda x: x.storage_offset() > 0,
        lambda x: x.ndim == 0,
        lambda x: x.numel() == 0,
    ],
    ids=["both", "conj", "permuted", "gaps", "expanded", "offset", "scalar", "empty"],
)
def test_each_oddity_is_drawn(is_odd):
    assert is_odd(find(strategies.tensors(), is_odd, settings=SEARCH))


@FEW
@given(strategies.tensors(autobit.float64, (2, 3), elements=st.floats(1, 2)))
def test_elements_are_the_values_shown(x):
    assert (x.shape, x.dtype) == ((2, 3), autobit.float64)
    assert ((x.numpy() >= 1) & (x.numpy() <= 2)).all()


@FEW
@given(strategies.tensors([autobit.bool, autobit.uint8, autobit.int64, autobit.float16]))
def test_other_dtypes(x):
    assert np.abs(x.numpy().astype(float)).max(initial=0) <= 9


@FEW
@given(strategies.tensors(bits=False, strides=False))
def test_oddities_can_be_switched_off(x):
    assert x.is_contiguous() and not (x.is_neg() or x.is_conj() or x.storage_offset())


@FEW
@given(strategies.tensors(overlap=False))
def test_without_overlap_a_tensor_can_be_written(x):
    before = x.numpy().copy()
    assert_close(x.mul_(2).numpy(), np.asarray(before * 2))


@FEW
@given(strategies.tensors(requires_grad=True))
def test_leaves_get_gradients(x):
    (x * x.conj()).real.sum().backward()
    assert_close(x.grad.numpy(), np.asarray(2 * x.detach().numpy()))


@FEW
@given(st.data())
def test_layouts_show_the_same_values(data):
    values = np.arange(24).reshape(2, 3, 4) * (1 - 2j)
    x = data.draw(strategies.layouts_of(autobit.tensor(values)))
    assert np.array_equal(x.numpy(), values)


def test_a_failure_shrinks_to_the_one_oddity_that_matters():
    x = find(strategies.tensors(autobit.float32, 3), lambda x: x.is_neg())
    assert x.is_contiguous() and x.tolist() == [0, 0, 0]
