import numpy as np
import pytest

import autobit
from autobit import nn
from autobit.testing import assert_close


def test_weight_norm_sets_the_length_of_each_row():
    layer = nn.utils.weight_norm(nn.Linear(3, 2))
    layer.weight_g.data.fill_(2)
    layer(autobit.ones(3)).sum().backward()
    assert layer.weight_g.grad.all()
    assert_close(nn.utils.remove_weight_norm(layer).weight.norm(dim=1), autobit.full((2,), 2.0))
    assert list(layer.state_dict()) == ["bias", "weight"]


@pytest.mark.parametrize("dtype", [autobit.float64, autobit.complex128])
def test_spectral_norm_makes_the_largest_singular_value_one(dtype):
    layer = nn.utils.spectral_norm(nn.Linear(3, 2, dtype=dtype), n_power_iterations=50)
    layer(autobit.ones(3, dtype=dtype))
    assert np.linalg.norm(layer.weight.tolist(), 2) == pytest.approx(1)


def test_parameters_as_a_vector():
    layer, values = nn.Linear(2, 2), autobit.arange(6.0)
    nn.utils.vector_to_parameters(values, layer.parameters())
    assert layer.bias.tolist() == [4, 5]
    assert_close(nn.utils.parameters_to_vector(layer.parameters()), values)


@pytest.mark.parametrize(
    ("norm", "names"),
    [
        (nn.utils.weight_norm, {"g": "original0", "v": "original1"}),
        (nn.utils.spectral_norm, {"orig": "original", "u": "0._u", "v": "0._v"}),
    ],
)
def test_the_keys_of_pytorchs_parametrizations_load(norm, names):
    source, target = (nn.Sequential(norm(nn.Linear(3, 2))).eval() for _ in range(2))
    state = source.state_dict()
    for suffix, name in names.items():
        state[f"0.parametrizations.weight.{name}"] = state.pop(f"0.weight_{suffix}")
    target.load_state_dict(state)
    assert_close(target(autobit.ones(3)), source(autobit.ones(3)))


def test_spectral_norm_loads_weights_from_before_v_was_saved():
    raw, layer = autobit.randn(2, 3), nn.utils.spectral_norm(nn.Linear(3, 2, bias=False)).eval()
    u = autobit.tensor([0.6, 0.8])
    layer.load_state_dict({"weight_orig": raw, "weight": raw / 1.5, "weight_u": u})
    assert_close(layer(autobit.eye(3)), raw.T / 1.5)
