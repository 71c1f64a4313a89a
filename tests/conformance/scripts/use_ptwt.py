"""A wavelet that learns to be sparse, and the padded, sparse-matrix and continuous transforms."""

import numpy as np
import ptwt
import pywt
import torch
from harness import report, train
from ptwt.wavelets_learnable import ProductFilter

signal = torch.randn(4, 32).cumsum(-1)
wavelet = ProductFilter(*(torch.tensor(taps) for taps in pywt.Wavelet("db2").filter_bank))


def loss():
    coarse, *details = ptwt.wavedec(signal, wavelet, level=2)
    restored = ptwt.waverec([coarse, *(0.5 * detail for detail in details)], wavelet)
    return (restored - signal).square().mean() + wavelet.wavelet_loss()


train(torch.optim.Adam(wavelet.parameters(), 1e-3), loss)

image = torch.randn(1, 16, 16, dtype=torch.float64)
for mode in ("reflect", "zero", "constant", "periodic", "symmetric"):
    report(ptwt.wavedec2(image, "sym3", level=1, mode=mode)[1][2], mode)
report(ptwt.waverec3(ptwt.wavedec3(image.reshape(4, 8, 8), "haar", level=1), "haar"), "volume")
coefficients = ptwt.MatrixWavedec("db2", level=2)(signal.double())
report(torch.cat(coefficients, -1), "boundary")
report(ptwt.MatrixWaverec("db2")(coefficients), "restored")
whole = ptwt.MatrixWavedec2("db2", level=1, separable=False, boundary="gramschmidt")
report(whole(image[:, :6, :6])[0], "matrix")
report(ptwt.WaveletPacket(signal, "db2", maxlevel=2)["ad"], "packet")
report(ptwt.cwt(signal[0], np.arange(1, 5), "cmor1.5-1.0")[0], "continuous")
