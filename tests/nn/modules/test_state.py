import pytest

import autobit
from autobit import nn


class Counted(nn.Linear):
    def __init__(self):
        super().__init__(2, 2)
        self.register_buffer("steps", autobit.tensor(0))
        self.register_buffer("scratch", autobit.ones(1), persistent=False)


def values(module):
    return {key: tensor.tolist() for key, tensor in module.state_dict().items()}


def test_a_state_dict_aliases_the_persistent_tensors():
    net = nn.Sequential(Counted(), nn.Linear(2, 1, bias=False))
    state = net.state_dict()
    assert list(state) == ["0.weight", "0.bias", "0.steps", "1.weight"]
    state["0.bias"].fill_(7)
    assert net[0].bias.tolist() == [7, 7]
    assert net.state_dict(prefix="n.", keep_vars=True)["n.0.bias"] is net[0].bias


def test_loading_copies_into_the_same_parameters():
    source, target = Counted().double(), Counted()
    weight = target.weight
    assert target.load_state_dict(source.state_dict()) == ([], [])
    assert values(target) == values(source)
    assert target.weight is weight and weight.dtype is autobit.float32


def test_assign_takes_the_tensors_and_keeps_what_is_frozen():
    target, state = Counted(), Counted().double().state_dict()
    target.bias.requires_grad_(False)
    target.load_state_dict(state, assign=True)
    state["weight"].zero_()
    assert not target.weight.any() and target.steps is state["steps"]
    assert [(p.dtype, p.requires_grad) for p in target.parameters()] == [
        (autobit.float64, True),
        (autobit.float64, False),
    ]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: state.pop("steps"), "Missing.*steps"),
        (lambda state: state.update(scratch=autobit.ones(1)), "Unexpected.*scratch"),
        (lambda state: state.update(bias=autobit.ones(1)), "size mismatch for bias"),
        (lambda state: state.update(bias=autobit.ones(2) * 1j), "imaginary"),
        (lambda state: state.update(steps=4), "pass a tensor"),
    ],
)
def test_nothing_is_loaded_if_anything_is_refused(damage, message):
    target, state = Counted(), Counted().state_dict()
    before = values(target)
    damage(state)
    with pytest.raises(RuntimeError, match=message):
        target.load_state_dict(state)
    assert values(target) == before


def test_a_lenient_load_reports_the_keys():
    target = Counted()
    report = target.load_state_dict({"bias": autobit.zeros(2), "other": 1}, strict=False)
    assert (report.missing_keys, report.unexpected_keys) == (["weight", "steps"], ["other"])
    assert target.bias.tolist() == [0, 0]


def test_a_module_can_swap_its_own_tensors():
    pair = nn.ParameterList([autobit.zeros(1), autobit.ones(1)])
    pair.load_state_dict({"0": pair[1].data, "1": pair[0].data})
    assert values(pair) == {"0": [1], "1": [0]}


def test_extra_state():
    class Noted(nn.Module):
        def get_extra_state(self):
            return "note"

        def set_extra_state(self, state):
            self.note = state

    net = nn.Sequential(Noted())
    assert net.state_dict() == {"0._extra_state": "note"}
    net.load_state_dict(net.state_dict())
    assert net[0].note == "note"


def test_overrides_and_hooks_take_part():
    class Renamed(Counted):
        def _save_to_state_dict(self, destination, prefix, keep_vars):
            super()._save_to_state_dict(destination, prefix, keep_vars)
            destination[prefix + "b"] = destination.pop(prefix + "bias")

        def _load_from_state_dict(self, state_dict, prefix, *rest):
            state_dict[prefix + "bias"] = state_dict.pop(prefix + "b")
            super()._load_from_state_dict(state_dict, prefix, *rest)
            self.seen = self.bias.tolist()

    source, target = nn.Sequential(Renamed()), nn.Sequential(Renamed())
    source.register_state_dict_post_hook(lambda _, state, *rest: state.update(note=1))
    target.register_load_state_dict_post_hook(lambda _, keys: keys.unexpected_keys.remove("note"))
    state = source.state_dict()
    target.load_state_dict(state)
    assert list(state) == ["0.weight", "0.steps", "0.b", "note"]
    assert target[0].seen == source[0].bias.tolist()


@pytest.mark.parametrize("cls", [nn.BatchNorm2d, nn.InstanceNorm2d])
@pytest.mark.parametrize("assign", [False, True])
def test_a_norm_loads_weights_from_before_num_batches_tracked(cls, assign):
    model = nn.Sequential(cls(2, affine=True, track_running_stats=True))
    old = model.state_dict()
    old["0.running_var"] = autobit.full((2,), 3.0)
    del old["0.num_batches_tracked"]
    with pytest.raises(RuntimeError, match=r"(?s)nothing was loaded.*num_batches_tracked"):
        model.load_state_dict(old)
    assert model[0].running_var.tolist() == [1, 1]
    old._metadata["0"]["version"] = 1
    for state in old, dict(old):
        model.load_state_dict(state, assign=assign)
        assert (model[0].running_var.tolist(), model[0].num_batches_tracked.item()) == ([3, 3], 0)
        assert "0.num_batches_tracked" not in state


def test_running_statistics_that_an_instance_norm_once_used_are_reported():
    old = {"running_mean": autobit.zeros(2), "running_var": autobit.ones(2)}
    with pytest.raises(RuntimeError, match="running_mean"):
        nn.InstanceNorm1d(2).load_state_dict(old)
    assert nn.InstanceNorm1d(2).load_state_dict(old, strict=False).unexpected_keys == [*old]
