import tracemalloc

import pytest

import autobit as torch
from autobit.nn import functional as F
from autobit.programs import single_call
from autobit.programs.lowering import loops
from autobit.testing import assert_close

pytestmark = pytest.mark.slow


def plain(query, key, value, bias):
    return (query @ key.mT / query.shape[-1] ** 0.5 + bias).softmax(-1) @ value


@pytest.mark.parametrize("kind", ["none", "causal", "bool", "lowest"])
def test_values_and_gradients(kind):
    shapes = (2, 3, 301, 8), (2, 1, 333, 8), (1, 3, 333, 5)
    inputs = [torch.randn(x, dtype=torch.float64, requires_grad=True) for x in shapes]
    bias, mask = torch.zeros(2, 1, 301, 333, dtype=torch.float64), None
    if kind == "causal":
        bias.masked_fill_(torch.ones(301, 333).triu(1).bool(), -torch.inf)
    elif kind == "bool":
        bias.masked_fill_(~(mask := torch.rand(2, 1, 1, 333) > 0.3), -torch.inf)
    elif kind == "lowest":
        # Such a row has equal weights, which the logarithm of their sum would not tell.
        bias[0, 0, 5], mask = torch.finfo(bias.dtype).min, bias
    found = F.scaled_dot_product_attention(*inputs, mask, is_causal=kind == "causal").mul_(2)
    results = found, plain(*inputs, bias) * 2
    assert_close(*results)
    assert_close(*(torch.autograd.grad(x.sin().sum(), inputs, retain_graph=True) for x in results))
    firsts = (torch.autograd.grad(x.sum(), inputs[0], create_graph=True)[0] for x in results)
    assert_close(*(torch.autograd.grad(x.square().sum(), inputs) for x in firsts))


def test_memory_is_linear_in_the_length():
    def step(length):
        x = torch.randn(1, length, 8, requires_grad=True)
        F.scaled_dot_product_attention(x, x, x).sum().backward()

    step(1000)
    tracemalloc.start()
    try:
        step(6000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6000**2 * 4 / 8


@pytest.mark.parametrize("length, keys", [(128, 128), (401, 130), (97, 700), (3, 6000)])
def test_causal_blocks_leave_out_only_what_no_query_sees(length, keys):
    inputs = [torch.randn(32, n, 4).double().requires_grad_() for n in (length, keys, keys)]
    bias = torch.full((length, keys), -torch.inf).triu(1)
    results = F.scaled_dot_product_attention(*inputs, is_causal=True), plain(*inputs, bias)
    assert_close(*results)
    assert_close(*(torch.autograd.grad(x.sin().sum(), inputs) for x in results))


@pytest.mark.parametrize("is_causal", [False, True])
def test_two_programs_serve_every_length(monkeypatch, is_causal):
    """One takes a single block. The others lie on both sides of the multiples of its rows."""
    monkeypatch.setattr(single_call, "_families", {})
    monkeypatch.setattr(loops, "_rows_of_a_block", lambda *_: 288)
    for length in 150, 171, 163, 256, 257, 287, 288, 289, 290, 291, 576, 577, 578:
        inputs = [torch.randn(24, length, 4).double().requires_grad_() for _ in range(3)]
        bias = torch.full((length, length), -torch.inf if is_causal else 0.0).triu(1)
        results = F.scaled_dot_product_attention(*inputs, is_causal=is_causal), plain(*inputs, bias)
        assert_close(*results)
        assert_close(*(torch.autograd.grad(x.sin().sum(), inputs) for x in results))
    assert [(len(x.exact), len(x.general)) for x in single_call._families.values()] == [(2, 2)] * 2
