import copy

import pytest

import autobit as ab
from autobit import nn
from autobit.nn.utils import prune


def layer_of(rows):
    weight = ab.tensor(rows) * 1.0
    layer = nn.Linear(*weight.T.shape, bias=False, dtype=weight.dtype)
    layer.weight.data = weight
    return layer


def test_pruned_entries_stay_zero_in_training_and_after_removal():
    layer = layer_of([[1, -4], [3, -2]])
    original = layer.weight
    prune.l1_unstructured(layer, "weight", 0.5)
    assert list(layer.state_dict()) == ["weight_orig", "weight_mask"]
    layer(ab.ones(2)).sum().backward()
    ab.optim.SGD([original], 1).step()
    assert copy.deepcopy(layer)(ab.eye(2)).T.tolist() == [[0, -5], [2, 0]]
    assert prune.is_pruned(nn.Sequential(layer))
    assert prune.remove(layer, "weight").weight is original
    assert (original.tolist(), prune.is_pruned(layer)) == ([[0, -5], [2, 0]], False)


@pytest.mark.slow
def test_each_round_takes_its_amount_from_what_is_left():
    layer = layer_of([[1, 2j, 3], [4, 5, 6j], [7, 8, 9], [0, 0, 20]])
    prune.ln_structured(layer, "weight", 1, 2, 0)
    prune.ln_structured(layer, "weight", 1 / 3, 1, 0)
    prune.l1_unstructured(layer, "weight", 0.5)
    assert layer.weight.tolist() == [[0, 0, 0], [0, 0, 0], [0, 8, 9], [0, 0, 20]]
    (hook,) = layer._forward_pre_hooks.values()
    assert [type(x) for x in hook] == [prune.LnStructured] * 2 + [prune.L1Unstructured]


def test_random_pruning_takes_exact_amounts():
    layer = prune.random_structured(layer_of([[1] * 5] * 4), "weight", 2, -1)
    assert sorted(layer.weight.sum(0).tolist()) == [0, 0, 4, 4, 4]
    assert prune.random_unstructured(layer, "weight", 0.25).weight.sum() == 9


def test_global_pruning_compares_across_layers():
    first, second = layer_of([[1, 2, 9]]), layer_of([[3, 8, 7]])
    prune.custom_from_mask(first, "weight", ab.tensor([[False, True, True]]))
    pairs, scores = [(first, "weight"), (second, "weight")], ab.tensor([[8.0, 3.0, 7.0]])
    prune.global_unstructured(pairs, prune.L1Unstructured, {pairs[1]: scores}, amount=2)
    assert (first.weight.tolist(), second.weight.tolist()) == ([[0, 0, 9]], [[3, 0, 7]])


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ValueError, lambda x: prune.l1_unstructured(x, "weight", 3)),
        (ValueError, lambda x: prune.l1_unstructured(x, "weight", 1.5)),
        (IndexError, lambda x: prune.random_structured(x, "weight", 1, 2)),
        (AssertionError, lambda x: prune.custom_from_mask(x, "weight", ab.ones(2))),
        (TypeError, lambda x: prune.identity(x, "bias")),
        (ValueError, lambda x: prune.remove(x, "weight")),
    ],
)
def test_a_refusal_leaves_the_layer_unpruned(error, call):
    layer = layer_of([[1, 2]])
    with pytest.raises(error, match="prune"):
        call(layer)
    assert (list(layer.state_dict()), prune.is_pruned(layer)) == (["weight"], False)
