"""The lesser names that third-party layers and modes are built on."""

import pytest

import autobit as ab
from autobit import nn
from autobit.nn.utils._named_member_accessor import swap_tensor
from autobit.utils._contextlib import _DecoratorContextManager


def test_a_fan_is_chosen_by_its_mode():
    fans = [nn.init._calculate_correct_fan(ab.empty(2, 3, 5), x) for x in ("fan_in", "fan_out")]
    assert fans == [15, 10]


def test_an_older_initializer_warns_and_fills():
    with pytest.warns(FutureWarning, match=r"call init\.constant_"):
        assert nn.init.constant(ab.empty(2), 3).tolist() == [3, 3]


def test_sizes_that_layers_keep_as_tuples():
    assert (nn.AvgPool1d(3).stride, nn.MaxUnpool2d(3).padding) == ((3,), (0, 0))


def test_a_recurrent_layer_checks_and_reorders_states():
    layer = nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True, proj_size=2)
    x, state = ab.ones(5, 7, 3), (ab.randn(4, 5, 2), ab.randn(4, 5, 4))
    layer.check_forward_args(x, state, None)
    with pytest.raises(RuntimeError, match=r"\(4, 5, 4\), not \[4, 5, 2\]"):
        layer.check_forward_args(x, (state[0], state[0]), None)
    with pytest.raises(RuntimeError, match="input_size 3"):
        layer.check_input(x.mT, None)
    assert layer.permute_hidden(state, ab.arange(4, -1, -1))[1].equal(state[1].flip(1))


def test_swapping_puts_a_plain_tensor_among_the_parameters():
    layer, new = nn.Linear(1, 1), ab.ones(1)
    old = layer.bias
    assert swap_tensor(layer, "bias", new) is old and layer._parameters["bias"] is new
    with pytest.raises(AttributeError, match="no 'other'"):
        swap_tensor(layer, "other", new)


def test_loading_into_a_tensor_copies_unless_it_assigns():
    x, y = ab.zeros(2), ab.ones(2)
    assert x.module_load(y, assign=True).is_set_to(y) and x.tolist() == [0, 0]
    assert x.module_load(y).is_set_to(x) and x.tolist() == [1, 1]
    assert x[0]._is_view() and not x._is_view()


def test_a_decorating_mode_holds_only_while_a_generator_runs():
    active = []

    class Mode(_DecoratorContextManager):
        def __enter__(self):
            active.append(self)

        def __exit__(self, *exception):
            active.pop()

    @Mode()
    def depths():
        yield len(active)
        yield len(active)

    assert [(depth, len(active)) for depth in depths()] == [(1, 0), (1, 0)]


def test_a_layer_is_made_again_from_its_constants():
    for layer in nn.Linear(2, 3), nn.GroupNorm(2, 4, 0.1), nn.Embedding(5, 2, 1), nn.Dropout(0.2):
        assert repr(type(layer)(*[getattr(layer, x) for x in layer.__constants__])) == repr(layer)
