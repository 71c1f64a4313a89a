from collections import OrderedDict

import pytest

import autobit
from autobit import nn


def names(module):
    return [name for name, _ in module.named_children()]


def test_a_named_sequential_keeps_its_names_in_a_slice():
    net = nn.Sequential(OrderedDict(flat=nn.Flatten(0), relu=nn.ReLU(), same=nn.Identity(1, a=2)))
    assert net(autobit.tensor([[-1.0], [2.0]])).tolist() == [0, 2]
    assert names(net[1:]) == ["relu", "same"]
    net[-1] = layer = nn.Tanh()
    assert net.same is layer


def test_appending_to_a_slice_replaces_nothing():
    layers = [nn.Tanh() for _ in range(4)]
    assert list(nn.Sequential(*layers[:3])[1:].append(layers[3])) == layers[1:]


@pytest.mark.parametrize("make", [nn.ModuleList, lambda layers: nn.Sequential(*layers)])
def test_list_operations_renumber(make):
    a, b, c, d = (nn.Tanh() for _ in range(4))
    layers = make([a, b])
    layers += make([c])
    layers.insert(-1, d)
    assert list(layers) == [a, b, d, c]
    assert layers.pop(0) is a
    del layers[1:2]
    assert list(layers + make([a])) == [b, c, a]
    assert names(layers) == ["0", "1"] and not hasattr(layers, "2")
    with pytest.raises(IndexError, match="2 entries"):
        layers[2]
    with pytest.raises(TypeError, match="Module"):
        layers.insert(0, len)


def test_a_repeated_layer_runs_each_time():
    halve = nn.LeakyReLU(0.5)
    assert (nn.Sequential(halve) * 3)(autobit.tensor(-8.0)).item() == -1


def test_module_dict():
    table = nn.ModuleDict({"b": nn.Tanh()})
    table.update([("a", layer := nn.ReLU())])
    assert list(table) == ["b", "a"] and table.a is table["a"] is table.pop("a") is layer
    assert "a" not in table and not hasattr(table, "a")
    with pytest.raises(KeyError, match="already exists"):
        table["keys"] = layer


def test_parameter_list_wraps_tensors_and_holds_other_values():
    values = nn.ParameterList([autobit.ones(1), "label"]).append(autobit.zeros(1))
    assert list(values.state_dict()) == ["0", "2"]
    assert type(values[-1]) is nn.Parameter and list(values[1:2]) == ["label"]


def test_parameter_dict():
    table = nn.ParameterDict({"b": autobit.ones(1), "a": autobit.zeros(1)})
    assert list(table.state_dict()) == list(table.keys()) == ["a", "b"]
    assert (table | {"c": None})["a"] is table.a is table.get("a")
    assert table.popitem()[0] == "b" and len(list(table.parameters())) == len(table) == 1
    with pytest.raises(KeyError):
        table["training"] = autobit.ones(1)
