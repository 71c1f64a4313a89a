import copy
import pickle

import numpy as np
import pytest

import autobit as ab
from autobit import nn
from autobit.nn.utils import parametrizations, parametrize, prune
from autobit.testing import assert_close


class Symmetric(nn.Module):
    def forward(self, x):
        return x + x.T


class Positive(nn.Module):
    def forward(self, x):
        return x.exp()

    def right_inverse(self, x):
        return x.abs().log()


def test_a_parametrization_is_trained_through_and_can_be_left_in():
    layer = nn.Linear(2, 2)
    original = layer.weight
    parametrize.register_parametrization(layer, "weight", Symmetric())
    assert list(layer.state_dict()) == ["bias", "parametrizations.weight.original"]
    layer.weight[0, 1].backward()
    assert original.grad.tolist() == [[0, 1], [1, 0]]
    with pytest.raises(RuntimeError, match="no right_inverse"):
        layer.weight = ab.eye(2)
    with pytest.raises(RuntimeError, match="state_dict"):
        pickle.dumps(layer)
    twin, expected = copy.deepcopy(layer), original + original.T
    parametrize.remove_parametrizations(layer, "weight")
    assert (type(layer), list(layer.state_dict())) == (nn.Linear, ["bias", "weight"])
    assert layer.weight is original
    assert_close([layer.weight, twin.weight], [expected] * 2)


def test_assignment_inverts_the_whole_chain_even_in_a_cached_block():
    norm = nn.BatchNorm1d(2)
    norm.running_var.fill_(5)
    for _ in range(2):
        parametrize.register_parametrization(norm, "running_var", Positive())
    with parametrize.cached():
        assert norm.running_var is norm.running_var
        norm.running_var = ab.tensor([4.0, 9.0])
        assert_close(norm.running_var, ab.tensor([4.0, 9.0]))
    assert norm.running_var is not norm.running_var
    assert len(list(norm.parameters())) == 2


def test_a_refused_parametrization_changes_nothing():
    class Shrinking(Positive):
        def forward(self, x):
            return x[0]

    layer = nn.Linear(2, 2)
    before = layer.weight.tolist()
    with pytest.raises(ValueError, match="unsafe"):
        parametrize.register_parametrization(layer, "weight", Shrinking())
    assert (type(layer), layer.weight.tolist()) == (nn.Linear, before)


def test_a_transfer_shares_the_originals():
    source, target = parametrizations.orthogonal(nn.Linear(3, 2)), nn.Linear(3, 2)
    before = source.weight
    parametrize.transfer_parametrizations_and_params(source, target)
    assert target.parametrizations.weight.original is source.parametrizations.weight.original
    assert_close([source.weight, target.weight], [before] * 2)


def holding(weight):
    module = nn.Module()
    module.weight = nn.Parameter(weight)
    return module


@pytest.mark.parametrize("dtype", [ab.float64, ab.complex128])
@pytest.mark.parametrize("shape", [(3, 3), (2, 2, 4), (4, 2)])
@pytest.mark.parametrize("orthogonal_map", ["matrix_exp", "cayley", "householder"])
@pytest.mark.parametrize("trivialized", [True, False])
def test_orthogonal_weights_stay_so(dtype, shape, orthogonal_map, trivialized):
    module = holding(ab.randn(shape, dtype=dtype))
    parametrizations.orthogonal(module, "weight", orthogonal_map, use_trivialization=trivialized)
    (module.weight * ab.randn(shape, dtype=dtype)).real.sum().backward()
    before = module.weight
    ab.optim.SGD(module.parameters(), 0.3, weight_decay=0.1).step()
    assert (module.weight - before).abs().max() > 1e-3
    assert np.allclose(np.linalg.svd(module.weight.tolist(), compute_uv=False), 1)
    if trivialized or orthogonal_map == "householder":
        module.weight = before.detach()
        assert_close(module.weight, before)
    else:
        with pytest.raises(NotImplementedError, match="use_trivialization"):
            module.weight = before.detach()


def test_weight_norm_reads_the_checkpoints_of_the_older_one():
    old, new = nn.utils.weight_norm(nn.Linear(3, 2)), parametrizations.weight_norm(nn.Linear(3, 2))
    old.weight_g.data.fill_(2)
    new.load_state_dict(old.state_dict())
    assert_close(new.weight, 2 * old.weight_v / old.weight_v.norm(dim=1, keepdim=True))


@pytest.mark.parametrize("dtype", [ab.float64, ab.complex128])
def test_spectral_norm_makes_the_largest_singular_value_one(dtype):
    layer = parametrizations.spectral_norm(nn.Linear(3, 2, dtype=dtype), n_power_iterations=50)
    assert np.linalg.norm(layer.weight.tolist(), 2) == pytest.approx(1)


def test_functional_call_replaces_the_original():
    layer = parametrize.register_parametrization(nn.Linear(2, 2, False), "weight", Symmetric())
    given = {"parametrizations.weight.original": ab.eye(2)}
    for call in ab.func.functional_call, nn.utils.stateless.functional_call:
        assert call(layer, given, ab.tensor([1.0, 2.0])).tolist() == [2, 4]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::autobit.compiler.CompileWarning")
@pytest.mark.parametrize(
    "constrain",
    [
        parametrizations.orthogonal,
        parametrizations.spectral_norm,
        parametrizations.weight_norm,
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
    ],
)
def test_long_and_compiled_loops_train_as_eager_ones(constrain):
    start, x = constrain(nn.Linear(3, 3)), ab.randn(4, 3)

    def trained(wrap):
        layer = copy.deepcopy(start)
        optimizer = ab.optim.SGD(layer.parameters(), 0.01)

        @wrap
        def step(x):
            optimizer.zero_grad()
            with parametrize.cached():
                (layer(x) - x).square().mean().backward()
            optimizer.step()

        for _ in range(60):
            step(x)
        return layer.state_dict()

    with ab.compiler.set_stance("force_eager"):
        expected = trained(lambda step: step)
    for wrap in (lambda step: step), ab.compile:
        assert_close(trained(wrap), expected)
