import numpy as np
import pytest

import autobit
from autobit import nn
from autobit.nn.utils import rnn
from autobit.ops.loops import scan
from autobit.testing import assert_close


def expit(x):
    return 1 / (1 + np.exp(-x))


def lstm(x, h, state):
    i, f, g, o = np.split(x + h, 4)
    cell = expit(f) * state[1] + expit(i) * np.tanh(g)
    return expit(o) * np.tanh(cell), cell


def gru(x, h, state):
    r, z, _ = np.split(expit(x + h), 3)
    return [(1 - z) * np.tanh(x[4:] + r * h[4:]) + z * state[0]]


@pytest.mark.parametrize(
    ("name", "step"), [("LSTM", lstm), ("GRU", gru), ("RNN", lambda x, h, _: [np.tanh(x + h)])]
)
@pytest.mark.parametrize("dtype", [autobit.float32, autobit.complex128])
def test_layers_and_cells_follow_their_equations(name, step, dtype):
    layer, cell = (getattr(nn, kind)(3, 2, dtype=dtype) for kind in (name, f"{name}Cell"))
    cell.load_state_dict({key[:-3]: x for key, x in layer.state_dict().items()})
    w, u, b, c = (x.numpy() for x in layer.state_dict().values())
    inputs, state, hidden = autobit.randn(4, 3, dtype=dtype), np.zeros((2, 2)), None
    for x, output in zip(inputs, layer(inputs)[0]):
        state, hidden = step(w @ x.numpy() + b, u @ state[0] + c, state), cell(x, hidden)
        for found in (output, hidden[0] if name == "LSTM" else hidden):
            np.testing.assert_allclose(found.tolist(), state[0], atol=1e-6)


def test_a_packed_batch_gives_what_each_sequence_gives_alone():
    layer = nn.LSTM(2, 3, 2, bidirectional=True, proj_size=2)
    sequences = [autobit.randn(length, 2) for length in (2, 4, 1)]
    h, c = autobit.randn(4, 3, 2), autobit.randn(4, 3, 3)
    packed, (last_h, last_c) = layer(rnn.pack_sequence(sequences, enforce_sorted=False), (h, c))
    for n, output in enumerate(rnn.unpack_sequence(packed)):
        alone = layer(sequences[n], (h[:, n], c[:, n]))
        assert_close((output, (last_h[:, n], last_c[:, n])), alone)


def test_a_compiled_module_gives_the_same():
    layer, x = nn.GRU(2, 2, batch_first=True), autobit.randn(3, 2, 2)
    expected = layer(x)
    layer.compile(fullgraph=True)
    for _ in range(3):
        assert_close(layer(x), expected)


def test_padding():
    pieces = [autobit.tensor([1]), autobit.tensor([2, 3])]
    assert rnn.pad_sequence(pieces, True, 9, "left").tolist() == [[9, 1], [2, 3]]
    with pytest.raises(RuntimeError, match="enforce_sorted"):
        rnn.pack_sequence(pieces)


def test_a_state_that_would_broadcast_is_refused():
    with pytest.raises(RuntimeError, match="hidden state"):
        nn.GRU(2, 3)(autobit.ones(4, 2, 2), autobit.ones(1, 1, 3))


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_complex_gradients(kind):
    layer = kind(1, 2, dtype=autobit.complex128)
    x = (autobit.randn(2, 1, dtype=autobit.complex128) / 4).requires_grad_()
    assert autobit.autograd.gradcheck(lambda x: layer(x)[0], [x])


def by_cells(layer, inputs):
    cell, state, outputs = getattr(nn, f"{type(layer).__name__}Cell")(3, 32), None, []
    for name, weight in layer.named_parameters():
        setattr(cell, name.removesuffix("_l0"), weight)
    for x in inputs:
        state = cell(x, state)
        outputs.append(state[0] if isinstance(state, tuple) else state)
    return autobit.stack(outputs)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("batch", [0, 3, 64])
def test_a_long_sequence_gives_what_the_cells_give(kind, batch):
    layer = kind(3, 32, dtype=autobit.float64)
    x = autobit.randn(21, batch, 3, dtype=autobit.float64, requires_grad=True)
    inputs, found = [x, *layer.parameters()], []
    for output in layer(x)[0], by_cells(layer, x):
        grads = autobit.autograd.grad(output.sin().sum(), inputs, create_graph=True)
        penalty = sum(x.square().sum() for x in grads)
        found.append((output, grads, autobit.autograd.grad(penalty, inputs)))
    assert_close(*found)


@pytest.mark.slow
def test_packed_lengths_that_are_far_apart():
    layer = nn.GRU(2, 3, bidirectional=True, dtype=autobit.float64)
    lengths = [2, 90, 7, *[3] * 30]
    sequences = [autobit.randn(n, 2, dtype=autobit.float64, requires_grad=True) for n in lengths]
    packed, last = layer(rnn.pack_sequence(sequences, enforce_sorted=False))
    grads = autobit.autograd.grad(packed.data.sin().sum() + last.sum(), sequences)
    for n, output in enumerate(rnn.unpack_sequence(packed)[:4]):
        alone, state = layer(sequences[n])
        (grad,) = autobit.autograd.grad(alone.sin().sum() + state.sum(), sequences[n])
        assert_close((output, last[:, n], grads[n]), (alone, state, grad))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options", "lengths"),
    [
        (nn.RNN, {"dtype": autobit.complex128, "bidirectional": True}, None),
        (nn.GRU, {"dtype": autobit.float64}, [6, 2]),
        (nn.LSTM, {"dtype": autobit.float64, "proj_size": 1, "bidirectional": True}, None),
    ],
)
def test_a_large_weight_gets_its_gradient_after_the_loop(kind, options, lengths, monkeypatch):
    monkeypatch.setattr(scan, "_MOST_SUMMED_BYTES", 0)
    layer = kind(1, 2, **options)
    x = autobit.randn(6, 2, 1, dtype=options["dtype"])
    names = [name for name, _ in layer.named_parameters() if name.startswith("weight_hh")]

    def outputs(*weights):
        given = x if lengths is None else rnn.pack_padded_sequence(x, lengths)
        result, last = autobit.func.functional_call(layer, dict(zip(names, weights)), (given,))
        return result if lengths is None else result.data, last[0]

    weights = tuple(getattr(layer, name).detach().requires_grad_() for name in names)
    assert autobit.autograd.gradcheck(outputs, weights)
    assert autobit.autograd.gradgradcheck(outputs, weights, fast_mode=True)
