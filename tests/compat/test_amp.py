import threading

import pytest

import autobit as ab
from autobit import nn
from autobit.core.trees import leaves_of
from autobit.nn import functional as F
from autobit.testing.registry import opinfos
from autobit.utils.checkpoint import checkpoint

# The OpInfos whose float32 samples come out in the lower precision.
LOWERED = """
    __matmul__ __rmatmul__ addbmm addmm affine_grid baddbmm bmm chain_matmul conv1d conv2d conv3d
    conv_transpose1d conv_transpose2d conv_transpose3d corrcoef cov einsum inner linear matmul
    matrix_power mm multi_dot multi_head_attention_forward pinv prelu scaled_dot_product_attention
    tensordot vecdot conv_tbc grouped_mm
"""


def product_dtype():
    return (ab.ones(1, 1) @ ab.ones(1, 1)).dtype


def network():
    ab.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 2))


def gradients(model, forward):
    return ab.autograd.grad(F.mse_loss(forward(), ab.ones(3, 2)), list(model.parameters()))


def tensors_from(info):
    sample = info.samples_in(ab.float32, 1)[0]
    ab.manual_seed(0)
    return [x for x in leaves_of(info.op(*sample.args, **sample.kwargs)) if ab.is_tensor(x)]


def test_only_products_change_in_float32():
    lowered = set()
    for info in opinfos():
        if ab.float32 in info.dtypes and not (info.uninitialized or info.function):
            plain, mixed = tensors_from(info), ab.autocast("cpu")(tensors_from)(info)
            if [x.dtype for x in plain] != [x.dtype for x in mixed]:
                lowered.add(info.name.rpartition(".")[2])
            elif not info.name.endswith(
                ("einsum", "linear_cross_entropy")
            ):  # they end in no product
                ab.testing.assert_close(mixed, plain, rtol=0, atol=0, equal_nan=True, msg=str(info))
    assert lowered == set(LOWERED.split())


@pytest.mark.parametrize("dtype", [ab.bfloat16, ab.float16])
def test_each_policy(dtype):
    x = ab.eye(2) * 1.01
    low = x.to(dtype)
    with ab.autocast("cpu", dtype):
        lowered = x @ x, low @ x, F.linear(low, x, x[0]), F.conv1d(x, x[..., None])
        widened = F.mse_loss(low, low), ab.linalg.inv(low), low.prod(), ab.fft.rfft(low).real
        kept = low.exp(), low.softmax(0), F.layer_norm(low, (2,), x[0])
        assert (x.double() @ x.double()).dtype is ab.float64
        assert (x @ x.cfloat()).dtype is ab.complex64
        assert ab.mm(x, x, out=ab.empty(2, 2))[0, 0] == x[0, 0] ** 2
        assert x.clone().addmm_(x, x).dtype is ab.float32
    assert {y.dtype for y in lowered + kept} == {dtype} and lowered[0].equal(low @ low)
    assert {y.dtype for y in widened} == {ab.float32}


def test_nesting_and_leaving_by_an_error():
    block = ab.cpu.amp.autocast()
    with pytest.raises(KeyError), block:
        assert ab.is_autocast_enabled("cpu") and not ab.is_autocast_enabled()
        with ab.autocast("cpu", ab.float16):
            assert product_dtype() is ab.get_autocast_dtype("cpu") is ab.float16
            with ab.autocast("cpu", enabled=False):
                assert product_dtype() is ab.float32
                with block:
                    assert product_dtype() is ab.bfloat16
        with ab.autocast("cuda", enabled=False):
            assert product_dtype() is ab.bfloat16
        raise KeyError
    assert product_dtype() is ab.float32 and not ab.is_autocast_enabled("cpu")


def test_it_holds_for_one_thread():
    seen = []
    with ab.autocast("cpu"):
        thread = threading.Thread(target=lambda: seen.append(product_dtype()))
        thread.start()
        thread.join()
    assert seen == [ab.float32]


def test_it_warns_where_it_stays_off():
    assert ab.amp.is_autocast_available("cpu") and not ab.amp.is_autocast_available("cuda")
    for arguments in ("cuda",), ("cpu", ab.float64):
        with pytest.warns(UserWarning, match="autocast"), ab.autocast(*arguments):
            assert product_dtype() is ab.float32


def test_gradients_are_those_of_the_casts_wherever_backward_runs():
    model, x = network(), ab.randn(3, 4)
    exact = gradients(model, lambda: model(x))
    mixed = ab.autocast("cpu")(model)
    outside = gradients(model, lambda: mixed(x).float())
    ab.testing.assert_close(outside, exact, rtol=0.05, atol=0.05)
    with ab.autocast("cpu"):
        inside = gradients(model, lambda: model(x))
    recomputed = ab.autocast("cpu")(lambda: checkpoint(model, x).float())
    ab.testing.assert_close([inside, gradients(model, recomputed)], [outside] * 2, rtol=0, atol=0)


def test_the_rules_of_a_float32_op_keep_their_digits():
    a = (ab.rand(3, 3) + 3 * ab.eye(3)).requires_grad_()

    def derivatives():
        slope = ab.func.jvp(ab.linalg.det, (a,), (a,))[1]
        return slope, ab.autograd.grad(ab.linalg.eigh(a)[1].sum() + ab.linalg.inv(a).sum(), a)

    ab.testing.assert_close(ab.autocast("cpu")(derivatives)(), derivatives(), rtol=0, atol=0)


def test_vmap():
    model, x = network(), ab.randn(3, 4)
    with ab.autocast("cpu"):
        ab.testing.assert_close(ab.vmap(model)(x), model(x))


@pytest.mark.slow
@pytest.mark.parametrize("is_inside", [False, True])
def test_compile(is_inside):
    model, x = network(), ab.randn(3, 4)

    def step(x):
        with ab.autocast("cpu" if is_inside else "cuda", enabled=is_inside):
            y = model(x)
            return y.detach(), gradients(model, lambda: y)

    compiled = ab.compile(step)
    for enabled in [False] * 3 + [True] * 3 + [False]:
        with ab.autocast("cpu", enabled=enabled):
            got, expected = compiled(x), step(x)
        assert got[0].dtype is (ab.bfloat16 if enabled or is_inside else ab.float32)
        ab.testing.assert_close(got, expected, rtol=1.6e-2, atol=1e-3)
    assert "runs eagerly" not in str(compiled.explain())


@pytest.mark.parametrize(("cast_inputs", "dtype"), [(None, ab.bfloat16), (ab.float32, ab.float32)])
def test_a_function_has_one_mode_in_both_passes(cast_inputs, dtype):
    seen = []

    class Identity(ab.autograd.Function):
        @staticmethod
        @ab.amp.custom_fwd(device_type="cpu", cast_inputs=cast_inputs)
        def forward(ctx, x):
            seen.extend([x.dtype, product_dtype()])
            return x.clone()

        @staticmethod
        @ab.amp.custom_bwd(device_type="cpu")
        def backward(ctx, grad):
            seen.append(product_dtype())
            return grad

    with ab.autocast("cpu"):
        y = Identity.apply(ab.ones((), dtype=ab.bfloat16, requires_grad=True))
    y.backward()
    assert seen == [dtype] * 3


def test_the_scaler_skips_an_overflow_and_saves_a_small_gradient():
    weight = ab.ones(1, 1, requires_grad=True)
    optimizer = ab.optim.SGD([weight], lr=2.0**28)
    scaler, history = ab.GradScaler("cpu", 2.0**47, backoff_factor=0.25, growth_interval=1), []
    for _ in range(2):
        optimizer.zero_grad()
        with ab.autocast("cpu", ab.float16):
            loss = (weight @ ab.ones(1, 1)).float().sum() * 2.0**-30
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        with pytest.raises(RuntimeError, match="call update"):
            scaler.unscale_(optimizer)
        scaler.update()
        history.append((weight.item(), scaler.get_scale()))
    assert history == [(1, 2.0**45), (0.75, 2.0**46)]
    resumed = ab.GradScaler("cpu")
    resumed.load_state_dict(scaler.state_dict())
    assert resumed.get_scale() == 2.0**46
