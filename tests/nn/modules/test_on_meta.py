"""Modules on the meta device, and the ways on and off it."""

import inspect

import pytest

import autobit as ab
from autobit import nn
from autobit.nn.parameter import is_lazy

WITH_A_DEVICE = [
    cls
    for name, cls in sorted(vars(nn).items())
    if isinstance(cls, type) and issubclass(cls, nn.Module)
    if "device" in inspect.signature(cls).parameters
]


def tensors_of(module):
    return dict([*module.named_parameters(), *module.named_buffers()])


def forms(module):
    return {
        name: (is_lazy(x) or x.shape, x.dtype, x.requires_grad)
        for name, x in tensors_of(module).items()
    }


@pytest.mark.parametrize("cls", WITH_A_DEVICE, ids=lambda cls: cls.__name__)
def test_every_module_is_built_where_it_is_told(cls):
    parameters = inspect.signature(cls).parameters
    needed = [x for x in parameters.values() if x.default is x.empty and x.kind < x.VAR_POSITIONAL]
    options = {x.name: "LSTM" if x.name == "mode" else 2 for x in needed}
    options |= {name: True for name in ("affine", "track_running_stats") if name in parameters}
    options |= {name: 2 for name in ("d_model", "nhead", "dim_feedforward") if name in parameters}
    options |= {"n_classes": 3, "cutoffs": [1]} if "cutoffs" in parameters else {}
    by_keyword = cls(**options, device="meta")
    with ab.device("meta"):
        by_default, on_cpu = cls(**options), cls(**options, device="cpu")
    assert forms(by_keyword) == forms(by_default) == forms(on_cpu) != {}
    assert all(x.is_meta for m in (by_keyword, by_default) for x in tensors_of(m).values())
    assert all(x.is_cpu for x in tensors_of(on_cpu).values())


def tied(device=None):
    with ab.device(device or "cpu"):
        model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 3))
    model[2].weight = model[0].weight
    return model


def test_moving_to_meta_keeps_ties_and_leaves_the_old_parameters_whole():
    model = tied()
    model(ab.randn(4, 3)).sum().backward()
    model[0].bias.requires_grad_(False).note = "frozen"
    old, values, before = model[0].weight, model[0].weight.tolist(), forms(model)
    assert model.to("meta") is model
    assert forms(model) == before
    assert all(x.is_meta for x in tensors_of(model).values())
    assert model[2].weight is model[0].weight
    assert type(model[0].weight) is nn.Parameter
    assert model[0].weight.grad.is_meta
    assert model[0].bias.note == "frozen"
    assert old.tolist() == values
    assert model.double().to(ab.float16)[0].weight.is_meta
    for bring_back in model.cpu, lambda: model.to("cpu"):
        with pytest.raises(NotImplementedError, match="to_empty"):
            bring_back()


def by_copying(model, weights):
    model.to_empty(device="cpu").load_state_dict(weights)
    assert model[2].weight is model[0].weight


def by_assigning(model, weights):
    model.load_state_dict(weights, assign=True)
    assert model[0].weight.is_set_to(weights["0.weight"])


@pytest.mark.parametrize("load", [by_copying, by_assigning])
def test_a_model_that_leaves_meta_computes_what_its_weights_say(load):
    source, model, x = tied(), tied("meta"), ab.randn(4, 3)
    load(model, source.state_dict())
    assert ab.equal(model(x), source(x))
    model(x).sum().backward()
    assert all(parameter.grad.is_cpu for parameter in model.parameters())


def test_a_recurrent_layer_leaves_meta():
    source, model, x = nn.GRU(2, 3), nn.GRU(2, 3, device="meta"), ab.randn(4, 2)
    model.to_empty(device="cpu").load_state_dict(source.state_dict())
    assert ab.equal(model(x)[0], source(x)[0])


def test_to_empty_without_recursing():
    model = tied("meta")
    model.scale = nn.Parameter(ab.empty(2, device="meta"))
    model.to_empty(device="cpu", recurse=False)
    assert model.scale.is_cpu
    assert model[0].weight.is_meta


def test_loading_across_devices():
    real, blank = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False, device="meta")
    with pytest.warns(UserWarning, match="weight is on the meta device.*assign=True"):
        blank.load_state_dict(real.state_dict())
    assert blank.weight.is_meta
    with pytest.raises(RuntimeError, match=r"nothing was loaded[\s\S]*weight is on the meta"):
        real.load_state_dict(blank.state_dict())


def test_an_old_checkpoint_leaves_no_count_on_meta():
    weights = {k: x for k, x in nn.BatchNorm1d(2).state_dict().items() if "tracked" not in k}
    model = nn.BatchNorm1d(2, device="meta")
    model.load_state_dict(weights, assign=True)
    assert model.num_batches_tracked.item() == 0


def test_skip_init():
    before = ab.get_rng_state()
    layer = nn.utils.skip_init(nn.Linear, 2, 3, dtype=ab.float64)
    assert ab.equal(ab.get_rng_state(), before)
    assert layer.weight.is_cpu
    assert forms(layer) == forms(nn.Linear(2, 3, dtype=ab.float64))
    with pytest.raises(RuntimeError, match="ReLU has no 'device'"):
        nn.utils.skip_init(nn.ReLU)
    with pytest.raises(RuntimeError, match=r"subclass of nn\.Module"):
        nn.utils.skip_init(dict)
