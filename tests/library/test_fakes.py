"""Users' ops on the meta device."""

import numpy as np
import pytest

import autobit as ab
from autobit.library import custom_op, register_fake, register_op


def meta(*shape):
    return ab.empty(shape, device="meta", requires_grad=True)


def test_an_op_runs_on_meta_once_it_has_a_fake():
    @register_op(backward=lambda grad, x_shape: grad[0].sum(-1).expand(x_shape))
    def spread(x, count=2):
        return np.repeat(x[..., None], count, -1), np.argmax(x)

    with pytest.raises(NotImplementedError, match=r"spread has no shape rule.*register_fake"):
        spread(meta(3))

    @spread.register_fake
    def _(x, count):
        return x.new_empty(*x.shape, count), ab.empty((), dtype=ab.int64)

    x = meta(3)
    values, place = spread(x, count=4)
    assert (values.is_meta, values.shape, place.dtype) == (True, (3, 4), ab.int64)
    values.sum().backward()
    assert (x.grad.is_meta, x.grad.shape) == (True, (3,))
    assert spread(ab.tensor([1.0, 2.0]))[0].tolist() == [[1, 1], [2, 2]]


def test_a_custom_op_by_name():
    @custom_op("tests::doubled", mutates_args=())
    def doubled(x):
        return ab.from_numpy(x.numpy() * 2)

    register_fake("tests::doubled", lambda x: x)
    x = meta(2, 3).T.neg_view()
    result = doubled(x)
    assert (result.stride(), result.is_neg(), result.is_set_to(x)) == ((1, 3), False, False)
    register_fake(doubled, lambda x: x.shape)
    with pytest.raises(TypeError, match="register_fake returned a int"):
        doubled(x)
    with pytest.raises(TypeError, match="pass a function"):
        doubled.register_fake(3)


def test_a_view():
    tail = register_op(lambda x: x[1:], name="tail", bits="fall_through")
    tail.register_fake(lambda x: x[1:])
    x = meta(5, 2)[1:].neg_view()
    assert tail(x).is_set_to(x[1:])
    tail.register_fake(lambda x: x[1:].clone())
    with pytest.raises(RuntimeError, match="must return one view"):
        tail(x)


def test_a_kernel_takes_no_notice_of_the_default_device():
    @custom_op("fakes::add_positions", mutates_args=())
    def add_positions(x: ab.Tensor) -> ab.Tensor:
        return x + ab.arange(len(x))

    x = ab.ones(3)
    with ab.device("meta"):
        assert add_positions(x).tolist() == [1, 2, 3]
        assert ab.ones(3).is_meta
