"""A compiled function that meets a meta tensor runs eagerly, and says nothing."""

import pytest

import autobit as ab
from autobit import nn
from autobit.compiler.compiled import RECOMPILE_LIMIT

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.parametrize("fullgraph", [False, True]),
]


def test_an_argument(fullgraph):
    function = ab.compile(lambda x: (x * 2).sum(0), fullgraph=fullgraph)
    for size in range(1, RECOMPILE_LIMIT + 3):
        result = function(ab.empty(2, size, device="meta"))
        assert (result.is_meta, result.shape) == (True, (size,))
    for _ in range(3):
        assert function(ab.ones(2, 1)).tolist() == [4]
    assert function.explain().replays == 2


def test_the_default_device_is_part_of_a_call(fullgraph):
    function = ab.compile(lambda x: (x + 1, ab.ones(2) * 3), fullgraph=fullgraph)
    x = ab.ones(2)
    for _ in range(3):
        assert function(x)[1].tolist() == [3, 3]
        with ab.device("meta"):
            plain, made = function(x)
        assert (plain.tolist(), made.is_meta) == ([2, 2], True)


def test_a_meta_tensor_made_inside(fullgraph):
    def doubled(x):
        with ab.device("meta"):
            probe = ab.ones(3, 2, requires_grad=True)
        (probe @ x.to("meta")).sum().backward()
        return x * probe.grad.shape[1]

    function = ab.compile(doubled, fullgraph=fullgraph)
    for n in range(3):
        assert function(ab.full((2,), float(n))).tolist() == [2 * n] * 2


def test_a_step_compiles_once_its_model_has_left_meta(fullgraph):
    model = nn.Linear(2, 1, device="meta")

    @ab.compile(fullgraph=fullgraph)
    def step(x):
        model.zero_grad()
        loss = model(x.to(model.weight.device)).sum()
        loss.backward()
        return loss.detach()

    x = ab.ones(3, 2)
    for _ in range(3):
        assert step(x).is_meta
        assert model.weight.grad.is_meta
    model.load_state_dict({"weight": ab.ones(1, 2), "bias": ab.ones(1)}, assign=True)
    for _ in range(4):
        assert step(x).item() == 9
        assert model.weight.grad.tolist() == [[3, 3]]
    assert step.explain().replays
    model.to("meta")
    assert step(x).is_meta
