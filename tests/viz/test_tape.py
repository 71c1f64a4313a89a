import gc
import re
import weakref

import numpy as np
import pytest

import autobit as torch
from autobit import nn, viz
from autobit.core.modes import intercepted


def heads(picture):
    """Each line of the text form, without its details."""
    return [re.split(r"\s{2,}", line.strip())[0] for line in picture.text().splitlines()]


def line_of(picture, start):
    (line,) = [x for x in picture.text().splitlines() if re.match(rf"\s*#\d+ {start}", x)]
    return line


@pytest.fixture
def z():
    return torch.tensor([1 + 2j, 3 - 4j], requires_grad=True)


def blocks(count):
    return nn.Sequential(*(nn.Sequential(nn.Linear(2, 2), nn.Tanh()) for _ in range(count)))


def test_a_bare_tape_has_ops_names_shapes_and_the_bits_of_views(z):
    flipped = z.conj().imag
    picture = viz.tape((flipped * z.real).sum(), {"z": z, "flipped": flipped})
    assert heads(picture) == [
        "#1 z",
        "#2 conj <- #1",
        "#3 flipped = imag <- #2 conj",
        "#4 real <- #1",
        "#5 mul <- #3 neg, #4",
        "#6 sum <- #5",
    ]
    assert line_of(picture, "z").endswith("complex64 [2]")
    assert line_of(picture, "sum").endswith("float32 []")


def test_a_leaf_with_a_bit_loses_it_under_conj(z):
    leaf = z.detach().conj().requires_grad_()
    picture = viz.tape(leaf.conj().abs())
    assert heads(picture) == ["#1 leaf", "#2 conj <- #1 conj", "#3 abs <- #2"]


def test_a_recording_tells_folds_from_copies(z):
    weights = torch.ones(2, dtype=torch.complex64)
    with viz.Recording() as recording:
        both = z.conj().neg_view()
        result = both.cumsum(0) + both.mean() + z * weights.conj()
    picture = viz.tape(result, {"weights": weights}, recording=recording)
    assert "neg_view <- #2 conj " in line_of(picture, "neg_view")
    assert "<- #3 neg conj copied " in line_of(picture, "cumsum")
    assert "1 fallback copy in forward" in line_of(picture, "cumsum")
    assert "<- #3 neg conj folded " in line_of(picture, "mean")
    assert "<- #1, #7 conj folded " in line_of(picture, "mul")
    assert line_of(picture, "view of weights").startswith("#7")


def test_only_the_fallbacks_copies_are_counted(z):
    with viz.Recording() as recording:
        result = z[None].mH @ z[None]
        result.abs().sum().backward()
    picture = viz.tape(result, recording=recording)
    assert "conj folded" in line_of(picture, "matmul") and "cop" not in picture.text()


def test_a_copy_in_backward_is_noted(z):
    with viz.Recording() as recording:
        result = z.cumsum(0)
        result.backward(torch.ones_like(z).conj())
    assert "1 fallback copy in backward" in viz.tape(result, recording=recording).text()


@pytest.mark.parametrize("scale", [1.0, 1e200])
def test_gradient_sizes_are_norms(scale):
    x = torch.tensor([3.0, 4.0], dtype=torch.float64, requires_grad=True)
    with viz.Recording() as recording:
        loss = (x.clone().square() * scale).sum()
        loss.backward()
    picture = viz.tape(loss, recording=recording)
    assert line_of(picture, "square").endswith(f"|grad| {np.sqrt(2) * scale:.3g}")
    assert line_of(picture, "clone").endswith(f"|grad| {10 * scale:.3g}")
    assert line_of(viz.tape(loss), "leaf").endswith(f"|grad| {10 * scale:.3g}")


def test_a_gradient_inside_vmap_gets_no_size(z):
    with viz.Recording() as recording:
        loss = torch.func.vmap(torch.abs)(z).sum()
        loss.backward()
    assert "|grad|" not in line_of(viz.tape(loss, recording=recording), "abs")


def test_an_infinite_gradient_shows_through_a_collapsed_module():
    model = nn.Sequential(nn.Linear(1, 1, bias=False))
    loss = model(torch.zeros(1)).sqrt().sum()
    loss.backward()
    assert line_of(viz.tape(loss, model, depth=0), "Sequential").endswith("|grad| nan")


def test_writes_through_views_are_drawn(z):
    base = z.clone()
    other = base[:1]
    base.conj()[1:].mul_(2)
    picture = viz.tape(other.abs())
    assert heads(picture)[-3:] == [
        "#6 write to conj view [1] <- #2, #5",
        "#7 rebuilt view <- #6",
        "#8 abs <- #7",
    ]


def test_an_op_with_several_results_is_one_box(z):
    class Parts(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 1, x[:1] * 1

        @staticmethod
        def backward(ctx, first, second):
            return first

    with viz.Recording() as recording:
        results = Parts.apply(z.conj())
    picture = viz.tape(results, recording=recording)
    assert heads(picture) == ["#1 leaf", "#2 conj <- #1", "#3 Parts <- #2 conj folded"]
    assert line_of(picture, "Parts").endswith("complex64 [2]; complex64 [1]")


def test_a_recording_finds_the_modules_and_their_names():
    model, x = blocks(1), torch.ones(1, 2)
    with viz.Recording() as recording:
        loss = torch.compile(model)(x).sum()
    assert heads(viz.tape(loss, {"x": x}, recording=recording)) == [
        "#1 x",
        "[Sequential]",
        "[0: Sequential]",
        "[0.0: Linear]",
        "#2 0.0.weight",
        "#3 0.0.bias",
        "#4 linear <- #1, #2, #3",
        "[0.1: Tanh]",
        "#5 tanh <- #4",
        "#6 sum <- #5",
    ]


def test_a_large_tape_collapses_by_module():
    model = blocks(30)
    with viz.Recording() as recording:
        loss = model(torch.ones(1, 2)).sum()
    picture = viz.tape(loss, recording=recording)
    assert heads(picture)[2:-1] == [f"#{n + 1} {n}: Sequential <- #{n}" for n in range(1, 30)]
    assert "2 ops, 2 parameters" in line_of(picture, "7: Sequential")
    assert "60 ops, 60 parameters" in viz.tape(loss, recording=recording, depth=0).text()


def test_without_a_recording_the_parameters_tell_the_modules():
    model = blocks(2)
    picture = viz.tape(model(torch.ones(1, 2)), params=model, depth=1)
    assert heads(picture)[:4] == [
        "[Sequential]",
        "#1 0: Sequential",
        "#2 tanh <- #1",
        "#3 1: Sequential <- #2",
    ]


def test_a_module_that_runs_twice_makes_no_cycle():
    layer = nn.Linear(2, 2)
    with viz.Recording() as recording:
        result = layer(layer(torch.ones(1, 2)).tanh())
    picture = viz.tape(result, recording=recording, depth=0)
    assert heads(picture) == ["#1 Linear", "#2 tanh <- #1", "#3 Linear <- #2, #1"]


def test_a_deep_tape_keeps_to_the_limit():
    x = torch.ones(1, requires_grad=True)
    for _ in range(5000):
        x = x + x  # with twice as many paths each time
    picture = viz.tape(x, limit=7)
    assert len(heads(picture)) == 7
    assert line_of(picture, "left out").endswith("4,995 ops")
    assert picture.svg().count('class="node"') == 7


def test_a_wide_tape_keeps_to_the_limit():
    picture = viz.tape(torch.stack([torch.ones(1, requires_grad=True) for _ in range(500)]))
    assert len(heads(picture)) == 40
    assert picture.dot().count("->") == 39


def test_a_recording_keeps_no_tape_alive_and_ends_with_its_block(z):
    with pytest.raises(ZeroDivisionError), viz.Recording() as recording:
        result = (z.conj() * z).abs()
        raise ZeroDivisionError
    assert not intercepted
    assert "folded" in viz.tape(result, recording=recording).text()
    assert "folded" not in viz.tape(z.conj() * z, recording=recording).text()
    node = weakref.ref(result.grad_fn)
    del result
    gc.collect()
    assert node() is None


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda z: viz.tape(z.detach()), RuntimeError, "does not require grad"),
        (lambda z: viz.tape(1.5), TypeError, "got a float"),
        (lambda z: viz.tape(z, [z]), TypeError, "with no name"),
        (lambda z: viz.tape(z, z), TypeError, "pass a dict"),
        (lambda z: viz.tape(z, {"a": 1}), TypeError, "'a' is a int"),
        (lambda z: viz.tape(z, limit=2), ValueError, "limit is 2"),
        (lambda z: viz.tape(z, depth=-1), ValueError, "depth is -1"),
        (lambda z: viz.tape(z, recording=True), TypeError, "viz.Recording"),
    ],
)
def test_bad_arguments(z, call, error, message):
    with pytest.raises(error, match=message):
        call(z)
