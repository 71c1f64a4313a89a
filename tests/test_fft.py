import numpy as np
import pytest

import autobit
from autobit import fft
from autobit.autograd import gradcheck, gradgradcheck


def test_large_transform_on_several_threads():
    values = np.random.default_rng(0).standard_normal((256, 129))
    before = autobit.get_num_threads()
    try:
        autobit.set_num_threads(2)
        spectrum = fft.rfft2(autobit.tensor(values))
    finally:
        autobit.set_num_threads(before)
    np.testing.assert_allclose(spectrum.numpy(), np.fft.rfft2(values), atol=1e-10)


@pytest.mark.parametrize("length", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("name", ["rfft", "irfft"])
def test_adjoints_weigh_the_unpaired_bins_at_every_parity(name, length):
    values = np.array([0.5 - 1j, 1 + 0.3j, -0.7 + 0.2j])
    x = autobit.tensor(values.real if name == "rfft" else values, requires_grad=True)

    def squared(x):
        return getattr(fft, name)(x, length) ** 2

    assert gradcheck(squared, (x,), fast_mode=True)
    assert gradgradcheck(squared, (x,), fast_mode=True)


def test_transform_of_no_dimension_is_a_complex_copy():
    z = autobit.tensor([1 + 2j]).conj()
    result = fft.fftn(z, dim=())
    assert result.tolist() == [1 - 2j] and not result.is_conj()
    assert fft.fftn(autobit.tensor(3)).dtype is autobit.complex64
    with pytest.raises(RuntimeError, match="at least one dimension"):
        fft.rfftn(z.real, dim=())


def test_real_transforms_refuse_complex_input():
    with pytest.raises(RuntimeError, match="real input"):
        fft.rfft(autobit.tensor([1j]))


def test_frequencies_take_the_options_of_a_factory():
    assert fft.fftfreq(4, requires_grad=True).requires_grad
    assert fft.rfftfreq(3, out=autobit.empty(0, dtype=autobit.float64)).tolist() == [0, 1 / 3]
    with pytest.raises(RuntimeError, match="CPU only"):
        fft.fftfreq(4, device="cuda")
