import copy
import io
import pickle

import pytest

import autobit as ab
from autobit import nn
from autobit.nn.modules.lazy import LazyModuleMixin
from autobit.nn.parameter import is_lazy
from autobit.testing import assert_close

LAYERS = [
    ("Linear", (3,), {}, (2, 4), 4),
    ("Conv1d", (4, 2), {"groups": 2}, (6, 5), 6),
    ("Conv2d", (3, 2), {"bias": False}, (2, 4, 3, 3), 4),
    ("ConvTranspose2d", (4, 2), {"groups": 2}, (1, 6, 2, 2), 6),
    ("BatchNorm1d", (), {}, (5, 3), 3),
    ("BatchNorm2d", (), {"affine": False}, (2, 3, 2, 2), 3),
    ("InstanceNorm1d", (), {"affine": True, "track_running_stats": True}, (3, 5), 3),
]


@pytest.mark.parametrize(("name", "args", "options", "shape", "features"), LAYERS)
def test_a_lazy_layer_becomes_the_plain_one_of_the_same_seed(name, args, options, shape, features):
    x, lazy = ab.randn(shape), getattr(nn, f"Lazy{name}")(*args, **options)
    ab.manual_seed(0)
    plain = getattr(nn, name)(features, *args, **options)
    ab.manual_seed(0)
    assert_close(lazy(x), plain(x))
    assert (type(lazy), repr(lazy)) == (type(plain), repr(plain))
    assert_close(lazy.state_dict(), plain.state_dict())

    loaded = getattr(nn, f"Lazy{name}")(*args, **options)
    loaded.load_state_dict(plain.state_dict())
    assert_close(loaded(x), plain(x))
    assert repr(loaded) == repr(plain)


def test_an_optimizer_made_before_the_first_call_trains_even_if_that_was_for_inference():
    layer = nn.LazyLinear(1, bias=False).double()
    optimizer, x = ab.optim.SGD(layer.parameters(), 1), ab.ones(2, dtype=ab.float64)
    with ab.inference_mode():
        layer(x)
    before = layer.weight.detach().clone()
    layer(x).backward()
    optimizer.step()
    assert_close(layer.weight, before - 1)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_finds_shapes_of_its_own(duplicate):
    layer = nn.LazyBatchNorm1d(dtype=ab.float64)
    twin = duplicate(layer)
    twin(ab.randn(4, 3, dtype=ab.float64))
    assert twin.running_var.shape == (3,)
    assert layer.has_uninitialized_params()


def test_a_checkpoint_without_values_is_never_taken_for_one_with_them():
    state = nn.LazyLinear(2).state_dict()
    nn.LazyLinear(2).load_state_dict(state)
    with pytest.raises(RuntimeError, match="before it had values"):
        nn.Linear(0, 2).load_state_dict(state)
    ab.save(state, file := io.BytesIO())
    file.seek(0)
    with ab.serialization.safe_globals([nn.UninitializedParameter]):
        assert is_lazy(ab.load(file)["weight"])


def test_what_was_loaded_is_kept_and_the_rest_is_drawn():
    layer = nn.LazyLinear(2)
    layer.load_state_dict({"bias": ab.tensor([5.0, 6.0])}, strict=False)
    assert layer(ab.zeros(4)).tolist() == [5, 6]
    assert 0 < layer.weight.abs().max() <= 0.5


@pytest.mark.parametrize("cls", [nn.UninitializedParameter, nn.UninitializedBuffer])
def test_an_uninitialized_tensor_refuses_ops_until_it_is_materialized(cls):
    tensor = cls()
    assert repr(tensor) == f"<{cls.__name__}>"
    for use in (
        ab.sum,
        lambda x: 1 + x,
        lambda x: ab.cat([x]),
        nn.init.zeros_,
        lambda x: x.numel(),
    ):
        with pytest.raises(ValueError, match="uninitialized"):
            use(tensor)
    with pytest.raises(RuntimeError, match="uninitialized"):
        _ = tensor.shape
    tensor.materialize((2, 3), dtype=ab.complex64)
    assert (type(tensor), tensor.dtype) == (cls.cls_to_become, ab.complex64)
    assert nn.init.ones_(tensor).sum() == 6
    assert "1.+0.j" in repr(tensor)


def test_a_refused_input_leaves_the_layer_lazy():
    layer = nn.LazyConv1d(2, 1, groups=2)
    with pytest.raises(ValueError, match="divisible"):
        layer(ab.ones(3, 4))
    with pytest.raises(RuntimeError, match="2 or 3 dimensions"):
        layer(ab.ones(4))
    assert is_lazy(layer.weight)


def test_a_module_of_the_users_gets_the_arguments_of_its_first_call():
    class Scale(LazyModuleMixin, nn.Module):
        def __init__(self):
            super().__init__()
            self.factor = nn.UninitializedBuffer()

        def initialize_parameters(self, x, *, start):
            self.factor.materialize(x.shape)
            self.factor.fill_(start)

        def forward(self, x, *, start):
            return x * self.factor

    module = Scale()
    assert [module(ab.ones(2), start=n).tolist() for n in (3, 4)] == [[3, 3], [3, 3]]
