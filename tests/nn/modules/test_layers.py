import numpy as np
import pytest

import autobit
from autobit import nn

X = np.array([[-2.0, 0.5, 7.0], [1.0, -0.25, 0.0]])
SIGMOID = 1 / (1 + np.exp(-X))
LOG_SOFTMAX = X - np.log(np.exp(X).sum(1, keepdims=True))


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (nn.ReLU(), X.clip(0)),
        (nn.ReLU6(), X.clip(0, 6)),
        (nn.Hardtanh(-1, 2), X.clip(-1, 2)),
        (nn.LeakyReLU(0.5), np.maximum(X, X / 2)),
        (nn.ELU(2), np.where(X > 0, X, 2 * np.expm1(X))),
        (nn.SiLU(), X * SIGMOID),
        (nn.GELU("tanh"), X / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (X + 0.044715 * X**3)))),
        (nn.Softplus(2, 5), np.where(X > 2.5, X, np.logaddexp(0, 2 * X) / 2)),
        (nn.Sigmoid(), SIGMOID),
        (nn.LogSigmoid(), np.log(SIGMOID)),
        (nn.Tanh(), np.tanh(X)),
        (nn.Softmax(1), np.exp(LOG_SOFTMAX)),
        (nn.LogSoftmax(-1), LOG_SOFTMAX),
        (nn.Unflatten(0, (1, -1)), X[None]),
        (nn.Dropout().eval(), X),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_layer_passes_on_its_settings(layer, expected):
    x = autobit.tensor(X)
    np.testing.assert_allclose(layer(x).numpy(), expected, strict=True)
    if hasattr(layer, "inplace"):
        layer.inplace = True
        assert layer(x) is x
        np.testing.assert_allclose(x.numpy(), expected)


def test_softmax_without_a_dimension_warns():
    with pytest.warns(UserWarning, match="dim=1") as caught:
        result = nn.LogSoftmax()(autobit.tensor(X))
    np.testing.assert_allclose(result.numpy(), LOG_SOFTMAX)
    assert caught[0].filename == __file__


WEIGHT, LABELS = autobit.tensor([1.0, 2.0, 3.0]), np.array([2, 0])


@pytest.mark.parametrize(
    ("loss", "target", "expected"),
    [
        (nn.L1Loss(reduction="sum"), X - 2, 12),
        (nn.MSELoss(), X - 2, 4),
        (nn.NLLLoss(WEIGHT, ignore_index=0, reduction="none"), LABELS, [-21, 0]),
        (nn.CrossEntropyLoss(WEIGHT), LABELS, -(3 * LOG_SOFTMAX[0, 2] + LOG_SOFTMAX[1, 0]) / 4),
        (nn.CrossEntropyLoss(label_smoothing=1.0), LABELS, -LOG_SOFTMAX.mean()),
        (nn.BCEWithLogitsLoss(pos_weight=WEIGHT), X**0, -(np.log(SIGMOID) * [1, 2, 3]).mean()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_loss_passes_on_its_settings(loss, target, expected):
    np.testing.assert_allclose(loss(autobit.tensor(X), autobit.tensor(target)).numpy(), expected)


def test_a_complex_linear_layer():
    autobit.manual_seed(0)
    layer = nn.Linear(16, 50, dtype=autobit.complex128)
    weight, bias = layer.weight.numpy(force=True), layer.bias.numpy(force=True)
    assert 0.24 < abs(weight.real).max() <= 0.25 and 0.24 < abs(weight.imag).max() <= 0.25
    z = np.arange(16) * (1 + 2j)
    np.testing.assert_allclose(layer(autobit.tensor(z)).numpy(force=True), weight @ z + bias)
    with pytest.raises(RuntimeError, match="cuda"):
        nn.Linear(1, 1, device="cuda")


def test_embedding_layer():
    layer = nn.Embedding(3, 2, padding_idx=-1)
    assert layer(autobit.tensor([2])).tolist() == [[0, 0]]
    assert repr(layer) == "Embedding(3, 2, padding_idx=2)"
    frozen = nn.Embedding.from_pretrained(autobit.tensor(X), padding_idx=1)
    assert not frozen.weight.requires_grad
    assert frozen(autobit.tensor(1)).tolist() == X[1].tolist()
