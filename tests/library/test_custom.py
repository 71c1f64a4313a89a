import numpy as np
import pytest

import autobit
from autobit import library
from autobit.testing import OpInfo, Sample, op_tests


@library.custom_op("tests::scaled_sin", mutates_args=())
def scaled_sin(x: autobit.Tensor, *, scale: float = 1.0) -> autobit.Tensor:
    return autobit.from_numpy(np.sin(x.numpy())) * scale


@scaled_sin.register_fake
def _(x, *, scale=1.0):
    return autobit.empty_like(x)


def set_up(ctx, inputs, keyword_only_inputs, output):
    ctx.save_for_backward(*inputs)
    ctx.scale = keyword_only_inputs["scale"]


def backward(ctx, grad):
    return grad * ctx.scale * ctx.saved_tensors[0].cos().conj()


library.register_autograd("tests::scaled_sin", backward, setup_context=set_up)

test_custom_op = op_tests(
    OpInfo(
        scaled_sin,
        lambda make: [Sample(make((2, 3)), scale=2.0)],
        lambda x, scale: scale * np.sin(x),
        [autobit.complex128],
        name="scaled_sin",
    )
)


def test_it_is_replayed_although_it_calls_numpy():
    step = autobit.compile(lambda x: scaled_sin(x, scale=2.0) + 1, fullgraph=True)
    for value in 0.5, 1.0, 2.0:
        assert step(autobit.tensor([value])).item() == pytest.approx(2 * np.sin(value) + 1)
    assert step.explain().replays == 2


def test_fake_with_a_dynamic_size_stops_replays():
    op = library.custom_op("tests::positive", lambda x: x[x > 0], mutates_args=())

    @library.register_fake("tests::positive")
    def _(x):
        return x.new_empty(library.get_ctx().new_dynamic_size())

    with pytest.raises(RuntimeError, match="depends on values"):
        autobit.compile(op, fullgraph=True)(autobit.ones(2))


def test_what_is_refused():
    with pytest.raises(ValueError, match="no parameter"):
        library.custom_op("tests::fill", lambda x: None, mutates_args={"out"})
    on_gpu = library.custom_op("tests::gpu", lambda x: x, mutates_args=(), device_types="cuda")
    with pytest.raises(NotImplementedError, match="none for the cpu"):
        on_gpu(autobit.ones(1))
    op = library.custom_op("tests::total", lambda xs: xs[0] + xs[1], mutates_args=())
    x = autobit.ones(1, requires_grad=True)
    with pytest.raises(NotImplementedError, match="no derivative"):
        op([x, x]).backward()
    op.register_autograd(lambda ctx, grad: [grad, grad])
    with pytest.raises(NotImplementedError, match="use register_backward"):
        op([x, x])
