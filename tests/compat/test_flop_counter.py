import pytest
from autobit.utils.flop_counter import FlopCounterMode

import autobit as ab
from autobit import nn
from autobit.library.namespaces import ops


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_layers_forward_and_backward(device, capsys):
    layers = nn.Conv2d(2, 4, 3), nn.ConvTranspose2d(4, 2, 2, 2), nn.Flatten(), nn.Linear(72, 3)
    model, aten = nn.Sequential(*layers).to(device), ops.aten
    with FlopCounterMode() as counter:
        model(ab.ones(2, 2, 5, 5, device=device)).sum().backward()
    first, second, last = 2 * (2 * 4 * 9) * 18, 2 * (2 * 4 * 9) * 8, 2 * 2 * 72 * 3
    counts = counter.get_flop_counts()
    assert counts["Sequential.0"] == {aten.convolution: first, aten.convolution_backward: first}
    assert counts["Sequential.3"] == {aten.addmm: last, aten.mm: 2 * last}
    assert counts["Sequential"] == counts["Global"]
    assert counter.get_total_flops() == 2 * first + 3 * second + 3 * last
    assert "Sequential.1" in capsys.readouterr().out


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_attention(device):
    q = ab.ones(2, 3, 4, 5, device=device, requires_grad=True)
    with FlopCounterMode(display=False) as counter:
        nn.functional.scaled_dot_product_attention(q, q, q).sum().backward()
    assert counter.get_total_flops() == 3 * 2 * (2 * 6 * 4 * 4 * 5)


def test_a_mapped_product_and_one_with_out_count_once():
    x = ab.ones(7, 2, 2)
    with FlopCounterMode(display=False) as counter:
        ab.vmap(ab.mm)(x, x)
        ab.bmm(x, x, out=ab.empty(7, 2, 2))
    assert counter.get_total_flops() == 2 * 7 * 16
