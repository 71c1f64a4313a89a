import copy
import io
import pickle
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import autobit as ab
from autobit import nn

VALUES = [1.5, -0.0078125, 2.0**100]


def halves(values=VALUES):
    return ab.tensor(values, dtype=ab.bfloat16)


def reloaded(obj, **options):
    file = io.BytesIO()
    ab.save(obj, file, **options)
    return ab.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.slow
def test_its_storage_type_loads_on_first_need():
    script = (
        "import sys, autobit as ab; ab.save, ab.bfloat16.itemsize, ab.ones(2).half() + 1;"
        "assert 'ml_dtypes' not in sys.modules; import ml_dtypes, numpy;"
        "assert ab.from_numpy(numpy.ones(1, ml_dtypes.bfloat16)).dtype is ab.bfloat16"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_promotion():
    partners = ab.bool, ab.int64, ab.uint64, ab.float16, ab.float32, ab.float64, ab.complex64
    found = [ab.promote_types(ab.bfloat16, partner) for partner in partners]
    assert found == [*[ab.bfloat16] * 3, ab.float32, ab.float32, ab.float64, ab.complex64]
    assert (halves() * 0.5).dtype is (halves() + ab.tensor(1.0).half()).dtype is ab.bfloat16


def test_limits():
    limits = ab.finfo(ab.bfloat16)
    assert (limits.bits, limits.eps, limits.tiny) == (16, 2**-7, 2**-126)
    assert (limits.max, limits.resolution, limits.dtype) == (255 * 2.0**120, 0.01, "bfloat16")


def test_values_reach_python_and_numpy():
    x = halves()
    assert x.tolist() == VALUES and type(x[0].item()) is float
    assert repr(halves([1.5, -2])) == "tensor([ 1.5000, -2.0000], dtype=autobit.bfloat16)"
    assert x.view(ab.int16)[0].item() == 0x3FC0 and isinstance(x, ab.BFloat16Tensor)
    array = x.numpy()
    assert array.dtype == ml_dtypes.bfloat16 and ab.from_numpy(array).data_ptr() == x.data_ptr()
    for data in array, list(array), list(x):
        ab.testing.assert_close(ab.tensor(data), x, rtol=0, atol=0)


def test_dlpack_shares_its_memory():
    x = halves()
    for source in x, ab.to_dlpack(x):
        y = ab.from_dlpack(source)
        assert (y.dtype, y.data_ptr(), y.tolist()) == (ab.bfloat16, x.data_ptr(), VALUES)
    with pytest.raises((BufferError, RuntimeError), match="dtype"):
        np.from_dlpack(x)


def test_as_the_default_dtype():
    ab.set_default_dtype(ab.bfloat16)
    try:
        made = ab.tensor(1.0), ab.randn(2), ab.arange(3) / 2, nn.Linear(2, 2)(ab.ones(2))
    finally:
        ab.set_default_dtype(ab.float32)
    assert {x.dtype for x in made} == {ab.bfloat16}


def test_uniform_draws_are_even_and_stay_below_one():
    ab.manual_seed(0)
    drawn = ab.rand(20_000, dtype=ab.bfloat16).double()
    assert set((drawn * 256).tolist()) == set(range(256))
    assert abs(drawn.mean().item() - 255 / 512) < 0.01


def test_totals_are_rounded_once():
    x = ab.ones(1024, dtype=ab.bfloat16)
    gathered = x[:1].clone().zero_().index_add(0, ab.zeros(1024, dtype=ab.int64), x)
    assert [total.item() for total in (x.sum(), x.cumsum(0)[-1], x @ x, gathered)] == [1024] * 4


@pytest.mark.parametrize("optimizer", [ab.optim.SGD, ab.optim.AdamW])
def test_a_model_trains(optimizer):
    ab.manual_seed(0)
    model, x = nn.Linear(3, 1).bfloat16(), ab.randn(32, 3).bfloat16()
    steps = optimizer(model.parameters(), lr=0.1)
    for _ in range(80):
        steps.zero_grad()
        loss = nn.functional.mse_loss(model(x), x[:, :1] * 2)
        loss.backward()
        steps.step()
    assert loss.item() < 0.01 and model.weight.grad.dtype is ab.bfloat16


@pytest.mark.parametrize("dtype", [ab.bfloat16, ab.uint16, ab.uint32, ab.uint64])
def test_every_format_keeps_the_dtype(dtype, tmp_path):
    x = ab._neg_view(ab.arange(6).to(dtype).view(2, 3).t())
    copies = [pickle.loads(pickle.dumps(x)), copy.deepcopy(x), reloaded(x)]
    copies.append(reloaded(x, _use_new_zipfile_serialization=False))
    ab.save({"x": x}, tmp_path / "x.safetensors")
    for y in *copies, ab.load(tmp_path / "x.safetensors")["x"]:
        assert (y.dtype, y.tolist()) == (dtype, x.tolist())


@pytest.mark.parametrize("assign", [False, True])
def test_a_float32_model_stays_one_when_it_loads_bfloat16(assign):
    source, model = nn.BatchNorm1d(2).bfloat16(), nn.BatchNorm1d(2)
    nn.init.constant_(source.weight, 1.5)
    model.load_state_dict(reloaded(source.state_dict()), assign=assign)
    assert model.weight.dtype is model.running_var.dtype is ab.float32
    assert model.weight.tolist() == [1.5, 1.5] and model.weight.requires_grad


def test_a_model_without_memory_adopts_bfloat16():
    model = nn.Linear(2, 2, device="meta")
    model.load_state_dict(nn.Linear(2, 2).bfloat16().state_dict(), assign=True)
    assert model.weight.dtype is reloaded(model).weight.dtype is ab.bfloat16


@pytest.mark.parametrize("is_zip", [False, True])
def test_a_whole_model_from_pytorch_widens(is_zip):
    saved = nn.Linear(2, 2).bfloat16()
    saved._is_full_backward_hook = None  # as in every module of PyTorch's
    model = reloaded(saved, _use_new_zipfile_serialization=is_zip)
    ab.testing.assert_close(model.weight, saved.weight.float(), rtol=0, atol=0)
    assert reloaded(model.bfloat16()).weight.dtype is ab.bfloat16


def test_optimizer_state_takes_the_dtype_of_its_parameter():
    narrow, wide = halves().requires_grad_(), ab.ones(3, requires_grad=True)
    source, resumed = ab.optim.Adam([narrow]), ab.optim.Adam([wide])
    narrow.sum().backward()
    source.step()
    resumed.load_state_dict(reloaded(source.state_dict()))
    assert resumed.state[wide]["exp_avg"].dtype is ab.float32


@pytest.mark.parametrize("dtype", [ab.bfloat16, ab.float16])
def test_bincount_totals_narrow_weights_in_float64(dtype):
    totals = ab.bincount(ab.zeros(4097, dtype=ab.int64), ab.ones(4097, dtype=dtype))
    assert (totals.dtype, totals.tolist()) == (ab.float64, [4097])


@pytest.mark.parametrize(("dtype", "large"), [(ab.bfloat16, 256.0), (ab.float16, 2048.0)])
def test_linear_rounds_after_adding_its_bias(dtype, large):
    # The product, large + 1, lies between two values of the dtype.
    x, weight = ab.tensor([[large, 1.0]], dtype=dtype), ab.ones(1, 2, dtype=dtype)
    bias = ab.tensor([-large], dtype=dtype)
    for given in x, x[0]:
        result = nn.functional.linear(given, weight, bias)
        assert (result.dtype, result.item()) == (dtype, 1.0)
