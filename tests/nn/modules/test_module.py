import copy
import gc
import pickle
import weakref

import pytest

import autobit
from autobit import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(2, 2)
        self.gain = nn.Parameter(autobit.tensor([1 + 2j]))
        self.register_buffer("steps", autobit.tensor(3))
        self.cache = nn.Buffer(autobit.ones(2), persistent=False)
        self.again = self.first

    def forward(self, x):
        return self.again(self.first(x))


def names(pairs):
    return [name for name, _ in pairs]


def test_members_are_found_in_order_and_shared_ones_once():
    net = Net()
    assert names(net.named_parameters()) == ["gain", "first.weight", "first.bias"]
    assert names(net.named_parameters("n", recurse=False)) == ["n.gain"]
    assert len(list(net.named_parameters(remove_duplicate=False))) == 5
    assert names(net.named_buffers()) == ["steps", "cache"]
    assert names(net.named_modules()) == ["", "first"]
    assert list(net.children()) == [net.first]


def test_members_by_path():
    net = nn.Sequential(Net())
    assert net.get_parameter("0.first.bias") is net[0].first.bias
    assert net.get_buffer("0.steps") is net[0].steps
    net.set_submodule("0.first", layer := nn.Tanh())
    assert net.get_submodule("0.first") is layer
    with pytest.raises(AttributeError, match="no module 'gain'"):
        net.get_submodule("0.gain")


def test_tables_and_attributes_stay_in_step():
    net, layer = Net(), nn.Tanh()
    net._modules["first"] = layer
    assert vars(net)["first"] is layer
    net._parameters.pop("gain")
    del net.steps
    net._modules = {"other": layer}
    assert not any(hasattr(net, name) for name in ("gain", "steps", "first", "again"))
    assert (net.other, list(net._buffers)) == (layer, ["cache"])


def test_assignment_changes_the_kind_of_a_member():
    net = Net()
    net.steps = autobit.tensor(4)
    assert net._buffers["steps"] is net.steps
    net.steps = nn.Parameter(autobit.ones(1))
    net.gain = None
    assert names(net.named_parameters(recurse=False)) == ["steps"]
    assert names(net.named_buffers()) == ["cache"]


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda net: setattr(net, "gain", autobit.ones(1)), TypeError),
        (lambda net: setattr(net, "first", len), TypeError),
        (lambda net: setattr(net, "steps", 4), TypeError),
        (lambda net: net.register_buffer("gain", autobit.ones(1)), KeyError),
        (lambda net: net.register_parameter("a.b", None), KeyError),
        (lambda net: net.add_module("forward", nn.Tanh()), KeyError),
        (lambda net: net.train("yes"), ValueError),
        (lambda net: net.to(autobit.int64), TypeError),
        (lambda net: net.type(autobit.int64), RuntimeError),
        (lambda net: net.to("cuda", autobit.float64), RuntimeError),
        (lambda net: net.cuda(), RuntimeError),
    ],
)
def test_a_refused_change_leaves_the_module_alone(change, error):
    net = Net()
    before = repr(net.state_dict())
    with pytest.raises(error):
        change(net)
    assert repr(net.state_dict()) == before


def test_a_wrapper_can_forward_the_attributes_it_lacks():
    class Wrapper(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def __getattr__(self, name):
            try:
                return super().__getattr__(name)
            except AttributeError:
                return getattr(self.inner, name)

    assert Wrapper(nn.Linear(3, 1)).in_features == 3


def test_mistakes_in_a_subclass_are_named():
    class Forgetful(nn.Module):
        def __init__(self):
            self.layer = nn.Tanh()

    class Faulty(nn.Module):
        size = property(lambda self: self.misspelt)

    with pytest.raises(AttributeError, match=r"super\(\).__init__"):
        Forgetful()
    with pytest.raises(AttributeError, match="misspelt"):
        _ = Faulty().size
    with pytest.raises(NotImplementedError, match="Faulty"):
        Faulty()(1)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_keeps_ties_and_shares_nothing(duplicate):
    net = Net()
    net.gain.note = "kept"
    net(autobit.ones(2)).sum().backward()
    twin = duplicate(net)
    assert repr(twin.state_dict()) == repr(net.state_dict())
    assert twin.first is twin.again is twin._modules["first"] is not net.first
    assert (type(twin.gain), twin.gain.note, twin.gain.requires_grad) == (
        nn.Parameter,
        "kept",
        True,
    )
    assert twin.first.weight.grad is None
    twin._buffers["steps"] = autobit.tensor(9)
    twin.gain.detach().zero_()
    assert (twin.steps.item(), net.steps.item(), net.gain.item()) == (9, 3, 1 + 2j)


def test_a_module_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        gain = weakref.ref(Net().gain)
        assert gain() is None
    finally:
        gc.enable()


def test_modes_reach_every_submodule():
    net, visited = Net().eval().requires_grad_(False), []
    assert not (net.first.training or net.first.bias.requires_grad)
    assert net.apply(visited.append).train().first.training
    assert visited == [net.first, net]


def test_zero_grad():
    layer = nn.Linear(1, 1)
    layer(autobit.ones(1)).backward()
    layer.zero_grad(set_to_none=False)
    assert layer.bias.grad.tolist() == [0]
    layer.zero_grad()
    assert layer.bias.grad is None


@pytest.mark.parametrize(
    ("cast", "real", "complex"),
    [
        (lambda net: net.double(), autobit.float64, autobit.complex64),
        (lambda net: net.half(), autobit.float16, autobit.complex64),
        (lambda net: net.to("cpu", autobit.float64), autobit.float64, autobit.complex128),
        (lambda net: net.to(autobit.ones(1)), autobit.float32, autobit.complex64),
        (lambda net: net.to(dtype=autobit.cdouble), autobit.complex128, autobit.complex128),
        (lambda net: net.to("cpu").cpu(), autobit.float32, autobit.complex64),
    ],
)
def test_a_cast_keeps_parameters_and_imaginary_parts(cast, real, complex):
    net = Net()
    weight = net.first.weight
    net(autobit.ones(2)).sum().backward()
    assert cast(net) is net
    assert net.first.weight is weight
    assert weight.dtype is weight.grad.dtype is net.cache.dtype is real
    assert (net.gain.dtype, net.gain.item(), net.steps.dtype) == (complex, 1 + 2j, autobit.int64)
    net.zero_grad()
    net(autobit.ones(2, dtype=real)).real.sum().backward()
    assert weight.grad.dtype is real


def test_type_casts_integers_too():
    net = Net().type(autobit.float64)
    assert (net.steps.dtype, net.gain.dtype) == (autobit.float64, autobit.complex128)


def test_a_memory_format_applies_where_it_fits():
    table = nn.ParameterList([autobit.ones(1, 2, 3, 4), autobit.ones(2)])
    assert table.to(memory_format=autobit.channels_last)[0].stride()[1:] == (1, 8, 2)


def test_repr_nests():
    net = nn.Sequential(nn.Linear(1, 2), nn.ModuleList([nn.ReLU(True)] * 2 + [nn.GELU()]))
    assert repr(net).splitlines() == [
        "Sequential(",
        "  (0): Linear(in_features=1, out_features=2, bias=True)",
        "  (1): ModuleList(",
        "    (0-1): 2 x ReLU(inplace=True)",
        "    (2): GELU(approximate='none')",
        "  )",
        ")",
    ]


def test_a_parameter_is_a_leaf_on_the_memory_of_its_data():
    data = autobit.tensor([1j], requires_grad=True) * 2
    parameter = nn.Parameter(data.conj())
    data.detach().add_(1)
    assert (parameter.is_leaf, parameter.item()) == (True, 1 - 2j)
    assert type(parameter + 1) is autobit.Tensor
    assert repr(parameter).startswith("Parameter containing:\ntensor(")
    with pytest.raises(RuntimeError, match="floating point"):
        nn.Parameter(autobit.tensor([1]))


def test_a_table_of_members_can_be_rebuilt_through_its_type():
    layer = nn.Linear(1, 1)
    rebuilt = type(layer._parameters)(layer._parameters.items())
    assert type(rebuilt) is dict and rebuilt["bias"] is layer.bias
