"""Programs of release 0.1.0, whose `load` widened bfloat16, get the results that they got."""

import io

import pytest

import autobit as ab
from autobit import nn
from autobit.nn import functional as F

X = ab.arange(8.0).view(2, 4) / 7


def loaded():
    file = io.BytesIO()
    ab.save(ab.linspace(0.1, 2, 16).view(4, 4).bfloat16(), file)
    return ab.load(io.BytesIO(file.getvalue()))


def trained(model):
    model(X).square().sum().backward()
    ab.optim.SGD(model.parameters(), lr=1e-5).step()
    return model.weight


def through_data(w):
    model = nn.Linear(4, 3)
    model.weight.data, model.bias.data = w.T[:3], w.data[:3, 3]
    return trained(model)


def through_attributes(w):
    model, weight = nn.Linear(4, 3), nn.Parameter(w[:3])
    model.weight, model.bias = weight, nn.Parameter(w[3, :3])
    assert model.weight is weight
    return trained(model)


def through_buffer(w):
    model = nn.BatchNorm1d(4)
    model.running_mean = w[0]
    model(X)
    return model.running_mean


def through_grad(w):
    x = ab.zeros(4, 4)
    x.grad = w
    return x.grad


PROGRAMS = {
    **{f.__name__: f for f in (through_data, through_attributes, through_buffer, through_grad)},
    "FloatTensor": ab.FloatTensor,
    "set_": lambda w: ab.empty(0).set_(w),
    "embedding": lambda w: nn.Embedding.from_pretrained(w)(ab.tensor([1])) * 0.1,
    "bag": lambda w: nn.EmbeddingBag.from_pretrained(w)(ab.tensor([[1, 2]])),
    "matmul": lambda w: w @ (X @ w.T).T,
    "addmm": lambda w: ab.addmm(w[0], X, w),
    "einsum": lambda w: ab.einsum("ij,kj->ik", X, w),
    "linear": lambda w: F.linear(X, w, w[0]),
    "conv": lambda w: F.conv1d(X[:, None], w[:, None], w[0]),
    "conv_transpose": lambda w: F.conv_transpose1d(X[:, None], w[None], w[0]),
    "layer_norm": lambda w: F.layer_norm(X, (4,), w[0], w[1]),
    "group_norm": lambda w: F.group_norm(X, 2, w[0], w[1]),
    "rms_norm": lambda w: F.rms_norm(X, (4,), w[0]),
    "batch_norm": lambda w: F.batch_norm(X, *w),
    "prelu": lambda w: F.prelu(-X, w[0]),
    "lerp": lambda w: X.lerp(w[:2], 0.1),
    "isclose": lambda w: ab.isclose(w.float(), w),
    "input_gradient": lambda w: ab.func.grad(lambda x: F.layer_norm(x @ w, (4,), w[0]).sum())(X),
    "functional_call": lambda w: ab.func.functional_call(
        nn.Linear(4, 4), {"weight": w, "bias": w[0]}, X
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gets_what_float32_weights_give(name):
    program = PROGRAMS[name]
    ab.testing.assert_close(program(loaded()), program(loaded().float()), rtol=0, atol=0)


def test_safetensors_count_as_loaded(tmp_path):
    ab.save({"w": loaded()}, tmp_path / "w.safetensors")
    assert (X @ ab.load(tmp_path / "w.safetensors")["w"]).equal(X @ loaded().float())


@pytest.mark.parametrize("change", [lambda w: w * 0.1, lambda w: w.mul_(0.1), nn.Parameter])
def test_what_was_or_would_be_rounded_is_refused(change):
    with pytest.raises(RuntimeError, match="same dtype"):
        X @ change(loaded())


def test_statistics_are_not_tracked_in_bfloat16():
    with pytest.raises(RuntimeError, match="mixed dtype"):
        F.batch_norm(X, *loaded(), training=True)


def test_a_program_in_bfloat16_stays_in_it():
    model = nn.Linear(4, 4)
    for parameter in model.parameters():
        parameter.data = parameter.data.bfloat16()
    model.weight = nn.Parameter(loaded())
    assert (model(X.bfloat16()) @ loaded()).dtype is model.weight.dtype is ab.bfloat16
