"""Single precision, whole modules, and sizes."""

import numpy as np
import pytest

import autobit
from autobit import nn
from autobit.autograd import Function, GradcheckError, gradcheck, gradgradcheck
from autobit.nn import functional as F

both_modes = pytest.mark.parametrize("fast_mode", [False, True], ids=["full", "fast"])


def normal(*shape, dtype=np.float32, seed=0):
    real, imag = np.random.default_rng([seed, *shape]).standard_normal((2, *shape))
    return autobit.tensor(np.array(real + 1j * imag if dtype is np.complex64 else real, dtype))


def off_by(factor, x, index=0):
    """`x`, with the gradient of one element scaled."""
    scale = autobit.ones(x.numel(), dtype=x.dtype)
    scale[index] = factor
    return Rescaled.apply(x, scale.view(x.shape))


class Rescaled(Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.scale = scale
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.scale, None


def to_single(x):
    return x.to(autobit.complex64 if x.is_complex() else autobit.float32)


class NumpyExp(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.result = np.exp(to_single(x).numpy())
        return autobit.tensor(ctx.result).to(x.dtype)

    @staticmethod
    def backward(ctx, grad):
        return autobit.tensor(grad.numpy() * ctx.result.conj())


WEIGHT, LABELS = normal(6, 5), autobit.tensor([0, 3, 2, 4])
REAL = {
    "closure": lambda x: (x @ WEIGHT).tanh(),
    "made_inside": lambda x: (x @ autobit.ones(6, 2)).sin(),
    "relu_loss": lambda x: F.cross_entropy((x @ WEIGHT).relu(), LABELS),
    "layer_norm": lambda x: F.layer_norm(x, (6,)),
    "cancellation": lambda x: (x + 1000).square() / 1000 - 1000,
    "large": lambda x: 1000 * (3 * x).tanh(),
    "oscillating": lambda x: (50 * x).sin(),
    "near_a_pole": lambda x: (x.abs() / 100).log(),
    "cholesky": lambda x: autobit.linalg.cholesky(x @ x.T),
}
ANY = {
    "numpy": NumpyExp.apply,
    "sum": lambda x: (x * x).sum(),
    "fft": lambda x: autobit.fft.fft(x).abs(),
    "inverse": lambda x: autobit.linalg.inv(x[:, :4]),
}
CASES = [pytest.param(f, np.float32, id=name) for name, f in (REAL | ANY).items()]
CASES += [pytest.param(f, np.complex64, id=f"{name}-complex") for name, f in ANY.items()]


@pytest.mark.parametrize(
    ("stays_single", "fast_mode"),
    [(False, False), (False, True), (True, False)],
    ids=["full", "fast", "stays_single"],
)
@pytest.mark.parametrize(("function", "dtype"), CASES)
@pytest.mark.slow
def test_single_precision_passes_and_two_percent_fails(function, dtype, stays_single, fast_mode):
    x = normal(4, 6, dtype=dtype).requires_grad_()
    cast = to_single if stays_single else lambda x: x
    assert gradcheck(lambda x: function(cast(x)), x, fast_mode=fast_mode)
    # An element at which none of these functions is flat.
    n = int((x.abs() - 0.5).abs().argmin())
    with pytest.raises(GradcheckError, match=rf"d in\[{n // 6}, {n % 6}\]"):
        gradcheck(lambda x: function(cast(off_by(1.02, x, n))), x, fast_mode=fast_mode)


@both_modes
@pytest.mark.parametrize("name", ["closure", "made_inside", "layer_norm", "large"])
def test_second_order_in_single_precision(name, fast_mode):
    assert gradgradcheck(REAL[name], normal(2, 6).requires_grad_(), fast_mode=fast_mode)


def test_projection_in_single_precision():
    x = normal(500).requires_grad_()
    assert gradcheck(NumpyExp.apply, x, fast_mode=True)
    with pytest.raises(GradcheckError, match=r"d out\[123\] / d in\[123\]"):
        gradcheck(lambda x: NumpyExp.apply(off_by(1.02, x, 123)), x, fast_mode=True)


def test_tensors_are_as_they_were_after_the_run_in_double():
    x, before = normal(4, 6).requires_grad_(), WEIGHT.numpy()
    assert gradcheck(REAL["closure"], x[1:])
    assert np.shares_memory(WEIGHT.numpy(), before)
    assert (x.dtype, WEIGHT.dtype, x.grad) == (autobit.float32, autobit.float32, None)
    assert x.tolist() == normal(4, 6).tolist()


def test_warns_when_rounding_hides_the_derivative():
    with pytest.warns(UserWarning, match="uncertain"):
        assert gradcheck(lambda x: x.float().sin().sum() + 1e7, normal(3).requires_grad_())


class Gain(nn.Module):
    def __init__(self, size, error=1.0):
        super().__init__()
        self.gain, self.error = nn.Parameter(autobit.ones(size)), error

    def forward(self, x):
        return x * off_by(self.error, self.gain)


@both_modes
@pytest.mark.parametrize("dtype", [autobit.float32, autobit.float64])
def test_module_is_checked_over_its_parameters(dtype, fast_mode):
    def model(error):
        autobit.manual_seed(0)
        layers = nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), Gain(4, error), nn.Linear(4, 2)
        return nn.Sequential(*layers).to(dtype)

    x, right = normal(5, 3).to(dtype), model(1)
    before = {name: x.tolist() for name, x in right.state_dict().items()}
    assert gradcheck(right, x, fast_mode=fast_mode)
    assert gradgradcheck(right, x, fast_mode=True)
    assert {name: x.tolist() for name, x in right.state_dict().items()} == before
    with pytest.raises(GradcheckError, match=r"respect to parameter 3\.gain") as caught:
        gradcheck(model(1.02), x, fast_mode=fast_mode)
    assert (caught.value.report.input, caught.value.report.node) == ("3.gain", "RescaledBackward")


def test_nested_results_are_checked():
    assert gradcheck(nn.LSTM(2, 2), normal(3, 2), fast_mode=True)
    with pytest.raises(GradcheckError, match="output 2"):
        gradcheck(lambda x: (x, {"a": [x, off_by(2, x)]}), normal(2).requires_grad_())


def test_dropout_is_named():
    with pytest.raises(GradcheckError, match="not deterministic"):
        gradcheck(nn.Sequential(nn.Linear(3, 8), nn.Dropout()), normal(2, 3))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [autobit.float32, autobit.float64])
def test_large_module_takes_few_calls_in_fast_mode(dtype):
    autobit.manual_seed(0)
    model = nn.Sequential(nn.Linear(300, 330), nn.ReLU(), Gain(330), nn.Linear(330, 10)).to(dtype)
    x, calls = normal(8, 300).to(dtype), []
    model.register_forward_hook(lambda *_: calls.append(None))
    assert sum(p.numel() for p in model.parameters()) > 100_000
    with pytest.raises(RuntimeError, match="fast_mode=True") as caught:
        gradcheck(model, x, raise_exception=False)
    assert len(calls) == 1
    assert not isinstance(caught.value, GradcheckError)
    assert gradcheck(model, x, fast_mode=True)
    assert len(calls) < 50
    model[2].error = 1.02
    assert not gradcheck(model, x, fast_mode=True, raise_exception=False)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fast_mode_finds_one_element_among_many(dtype):
    x = normal(100_000, dtype=dtype).requires_grad_()
    with pytest.raises(GradcheckError, match=r"d out\[77777\] / d in\[77777\]"):
        gradcheck(lambda x: off_by(1.02, x, 77777).exp(), x, fast_mode=True)


def test_large_values_in_double_precision_raise_no_false_alarm():
    x = normal(3, dtype=np.float64).requires_grad_()
    assert gradcheck(lambda x: x.sin().sum() + 1e9, x)
    assert not gradcheck(lambda x: off_by(1.02, x).sin().sum() + 1e9, x, raise_exception=False)
