"""The check on the meta device finds each way in which an op can be wrong there."""

import pytest

import autobit as ab
from autobit.core.layout import Layout, Window
from autobit.dispatch import OPS, Op, ViewOp
from autobit.ops.callbacks import CALLBACK
from autobit.ops.copies.writes import COPY
from autobit.testing.checks.meta import check_meta
from autobit.testing.opinfo import INEXACT, OpInfo
from autobit.testing.registry import opinfos
from autobit.testing.tables import calls
from autobit.transforms.samples import ENTER, LEAVE


@pytest.fixture(autouse=True)
def forget_planted_op():
    yield
    OPS.pop("planted", None)


def check(function, **fields):
    check_meta(OpInfo("planted", calls([(3, 4)]), None, INEXACT, function=function, **fields))


def like(x):
    return Layout.dense(x.dtype, x.shape, x.order)


def doubling(shape=like, rule=lambda grad: grad * 2):
    return Op("planted", lambda x: x * 2, [rule], shape=shape)


def without_first_row(shape):
    return ViewOp("planted", lambda x: x[1:], None, shape=shape)


def test_right_rules_pass():
    check(doubling())
    del OPS["planted"]
    check(without_first_row(lambda x: Window(x.replace(shape=(2, 4)), x.strides[0])))


@pytest.mark.parametrize(
    "shape",
    [
        lambda x: Layout.dense(x.dtype, x.shape),
        lambda x: Layout.dense(x.dtype, (3, 1)),
        lambda x: Layout.dense(ab.float32._numpy, x.shape, x.order),
    ],
    ids=["order", "shape", "dtype"],
)
def test_a_wrong_layout(shape):
    with pytest.raises(AssertionError, match="result 0 on meta"):
        check(doubling(shape))


def test_a_wrong_offset():
    with pytest.raises(AssertionError, match="offset=0"):
        check(without_first_row(lambda x: Window(x.replace(shape=(2, 4)))))


@pytest.mark.parametrize(
    "on_meta", [ab.clone, ab.neg_view, ab.detach], ids=["sharing", "bits", "requires_grad"]
)
def test_a_view_that_differs(on_meta):
    with pytest.raises(AssertionError, match=r"result 0 on meta|1 results should be 2"):
        check(lambda x: on_meta(x) if x.is_meta else x.view_as(x))


def test_a_factory_that_forgets_its_device():
    with pytest.raises(AssertionError, match="is on meta, not on cpu"):
        check(lambda x: ab.ones(x.shape))
    with pytest.raises(RuntimeError, match="same device"):
        check(lambda x: x * ab.ones(4, device="cpu"))


def test_a_derivative_that_forgets_its_device():
    with pytest.raises(RuntimeError, match=r"same device[\s\S]*with gradients"):
        check(doubling(rule=lambda grad: grad * ab.full((4,), 2)))


def test_needing_values_is_declared_truthfully():
    def reading(x):
        return x * x[0, 0].item()

    check(reading, needs_values=True)
    with pytest.raises(NotImplementedError, match="needs the values"):
        check(reading)
    with pytest.raises(AssertionError, match="take needs_values away"):
        check(ab.neg, needs_values=True)
    with pytest.raises(NotImplementedError, match="no shape rule"):
        check(doubling(None), needs_values=True)


def test_every_primitive_with_a_static_shape_has_a_shape_rule():
    assert all(info.op for info in opinfos())  # which imports every family
    # One only writes, one makes numbers on the CPU, and vmap's are written in view ops.
    exempt = COPY, CALLBACK, ENTER, LEAVE
    static = [op for op in OPS.values() if op.static_shape and not op.is_composite]
    assert [op.name for op in static if op.shape is None and op not in exempt] == []
