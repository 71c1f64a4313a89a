"""What the OpInfos of special functions, ranks and short-time transforms cannot check."""

import math
import subprocess
import sys

import numpy as np
import pytest

import autobit as torch


def slopes(function, values):
    x = torch.tensor(values, dtype=torch.float64, requires_grad=True)
    function(x).sum().backward()
    return x.grad.tolist()


def test_special_loads_scipy_only_when_a_function_is_called():
    code = "import sys, autobit.special, autobit.signal; assert 'scipy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "function",
    [
        torch.lgamma,
        torch.special.bessel_j1,
        torch.special.ndtr,
        lambda x: torch.polygamma(2, x),
        lambda x: torch.special.legendre_polynomial_p(x, 3),
        lambda x: torch.ldexp(x, x),
    ],
)
def test_a_large_tensor_gives_what_its_pieces_do(function):
    x = torch.linspace(0.5, 4, 20_000, dtype=torch.float64)
    pieces = torch.cat([function(piece) for piece in x.split(1000)])
    np.testing.assert_allclose(function(x).numpy(), pieces.numpy(), rtol=1e-13)


def test_slopes_at_removable_singularities_and_in_tails():
    assert slopes(torch.sinc, [0, 1e-9]) == pytest.approx(
        [0, -(math.pi**2) / 3e9], rel=1e-12, abs=0
    )
    assert slopes(torch.special.i1, [0.0]) == [0.5]
    assert slopes(torch.special.log_ndtr, [-1e8, 50]) == pytest.approx([1e8, 0])


def test_logcumsumexp_gives_masked_terms_no_gradient():
    found = slopes(lambda x: x.logcumsumexp(0)[2:], [-math.inf, -math.inf, 1000, 1000])
    assert found == pytest.approx([0, 0, 1.5, 0.5])


def test_gradients_at_ties():
    assert slopes(torch.median, [1, 2, 2, 3]) == [0, 0.5, 0.5, 0]
    assert slopes(torch.nanmedian, [math.nan, 2, 1, 3]) == [0, 1, 0, 0]
    assert slopes(lambda x: x.cummax(0).values, [1, 1, 0]) == [1, 2, 0]
    assert slopes(lambda x: x[0].fmax(x[1]), [1, 1]) == [1, 0]
    assert slopes(torch.unique, [3, 1, 3]) == [1, 1, 0]


@pytest.mark.parametrize("function", [torch.igamma, torch.igammac, torch.special.zeta])
def test_a_missing_derivative_is_refused(function):
    with pytest.raises(NotImplementedError, match="no derivative"):
        slopes(lambda x: function(x, x), [2.0])


def test_float_power_is_never_written_in_lower_precision():
    assert torch.tensor([3]).float_power(0.5).item() == math.sqrt(3)
    assert torch.tensor([3.0], dtype=torch.float64).float_power_(2).tolist() == [9]
    with pytest.raises(RuntimeError, match="float32"):
        torch.ones(2).float_power_(2)


def test_every_nan_is_distinct():
    assert torch.tensor([math.nan, 1, math.nan, 1]).unique(return_counts=True)[1].tolist() == [
        2,
        1,
        1,
    ]


def test_istft_undoes_stft_and_warns_of_padding():
    signal = torch.randn(2, 64, dtype=torch.float64)
    window = torch.hann_window(16, dtype=torch.float64)
    spectra = signal.stft(16, window=window, return_complex=True)
    np.testing.assert_allclose(spectra.istft(16, window=window).numpy(), signal.numpy(), atol=1e-12)
    with pytest.warns(UserWarning, match="8 samples short"):
        assert spectra.istft(16, window=window, length=80)[:, 72:].count_nonzero() == 0


def test_a_kaiser_window_survives_a_large_beta():
    assert torch.kaiser_window(3, periodic=False, beta=1000).tolist() == [0, 1, 0]
