"""What libraries count on when they build on `Module`."""

import copy

import pytest

import autobit as ab
from autobit import nn
from autobit.nn.modules import conv, module as base
from autobit.testing import assert_close


class Doubling(nn.Linear):
    def __getattr__(self, name):
        found = super().__getattr__(name)
        return 2 * found if name == "weight" and found.is_leaf else found


def test_a_getattr_of_a_subclass_is_asked_for_members():
    layer, x = nn.Linear(2, 2, bias=False), ab.ones(2)
    before = layer(x)
    layer.__class__ = Doubling
    assert_close([layer(x), copy.deepcopy(layer)(x)], [2 * before] * 2)
    assert "weight" in dir(layer)
    layer.__class__ = nn.Linear
    assert_close(layer(x), before)


def test_assignment_goes_through_the_register_methods():
    seen = []

    class Watched(nn.Module):
        def register_parameter(self, name, parameter):
            seen.append(name)
            super().register_parameter(name, parameter)

        def register_buffer(self, name, tensor, persistent=True):
            seen.append((name, persistent))
            super().register_buffer(name, tensor, persistent)

    module = Watched()
    module.a, module.b = nn.Parameter(ab.ones(1)), nn.Buffer(ab.ones(1), persistent=False)
    module.b = ab.zeros(1)
    assert seen == ["a", ("b", False), ("b", False)]


def test_named_members_takes_any_getter_and_paths_may_pass_properties():
    class Wrapper(nn.Sequential):
        first = property(lambda self: self[0])

    model = Wrapper(nn.Linear(1, 1))
    assert list(model._named_members(lambda x: [("own", x)], "m")) == [
        ("m.own", model),
        ("m.0.own", model[0]),
    ]
    assert model.get_parameter("first.bias") is model[0].bias


def test_call_impl_and_call_super_init_can_be_overridden():
    class Tagged:
        def __init__(self, tag):
            self.tag = tag

    class Negated(nn.Module, Tagged):
        call_super_init = True

        def forward(self):
            return self.tag

        def _call_impl(self):
            return -super()._call_impl()

    assert Negated(3)() == -3
    with pytest.raises(TypeError, match="takes none"):
        nn.Tanh(3)


def test_global_hooks_run_before_a_modules_own_until_removed():
    layer, x = nn.Identity(), ab.ones(1, requires_grad=True)
    layer.register_forward_hook(lambda module, args, y: y + 1)
    with (
        base.register_module_forward_pre_hook(lambda module, args: args[0] * 2),
        base.register_module_forward_hook(lambda m, args, kwargs, y: y * 5, with_kwargs=True),
        base.register_module_full_backward_hook(lambda module, grads, _: (grads[0] * 7,)),
    ):
        assert nn.Identity()(x) == 10
        y = layer(x)
    y.backward()
    assert (y, x.grad, layer(x), nn.Identity()(x)) == (11, 70, 2, 1)


def test_a_registration_hook_replaces_the_member():
    with base.register_module_parameter_registration_hook(lambda m, n, p: nn.Parameter(p.double())):
        assert nn.Linear(1, 1).weight.dtype is ab.float64
    assert nn.Linear(1, 1).weight.dtype is ab.float32


def test_an_older_backward_hook_lets_the_output_change_in_place():
    layer, seen = nn.Linear(1, 1), []
    with pytest.warns(FutureWarning):
        layer.register_backward_hook(lambda module, _, grads: seen.append(grads[0].item()))
    layer(ab.ones(1)).mul_(3).backward()
    assert seen == [3]


def test_a_load_hook_of_a_copy_gets_the_copy():
    layer, seen = nn.Linear(1, 1), []
    layer.register_load_state_dict_pre_hook(lambda module, *rest: seen.append(module))
    twin = copy.deepcopy(layer)
    twin.load_state_dict(layer.state_dict())
    assert seen == [twin]


def test_a_parameter_keeps_a_class_that_takes_over_ops():
    class Tagged(ab.Tensor):
        pass

    layer = nn.Linear(1, 1)
    layer.weight = nn.Parameter(ab.ones(1, 1).as_subclass(Tagged))
    twin = copy.deepcopy(layer).double()
    assert type(twin.weight) is Tagged and isinstance(twin.weight, nn.Parameter)
    twin(ab.full((1,), 3.0, dtype=ab.float64)).backward()
    assert twin.weight.grad == 3
    assert not isinstance(twin.weight * 2, nn.Parameter)


def test_the_base_of_convolutions_takes_pytorchs_arguments():
    layer = conv._ConvNd(4, 6, (3,), (1,), "same", (2,), True, (0,), 2, False, "zeros")
    assert (layer.weight.shape, layer._reversed_padding_repeated_twice) == ((4, 3, 3), [2, 2])


@pytest.mark.slow
def test_a_replay_notices_global_hooks_and_members_behind_getattr():
    layer, x = nn.Linear(2, 1, bias=False), ab.ones(2)
    layer.__class__ = Doubling
    call = ab.compile(ab.no_grad()(lambda x: layer(x)))
    for value in (1.0, 3.0):
        layer.weight = nn.Parameter(ab.full((1, 2), value))
        assert [call(x).item() for _ in range(4)] == [4 * value] * 4
    with base.register_module_forward_hook(lambda module, args, y: -y):
        assert [call(x).item() for _ in range(4)] == [-12] * 4
    assert call(x) == 12
