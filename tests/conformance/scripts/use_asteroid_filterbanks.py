"""A masking denoiser on a learned analytic filterbank; fixed banks, PCEN and phase recovery."""

import torch
from asteroid_filterbanks import Encoder, make_enc_dec, transforms
from asteroid_filterbanks.griffin_lim import griffin_lim
from asteroid_filterbanks.pcen import PCEN
from asteroid_filterbanks.torch_stft_fb import TorchSTFTFB
from harness import report, train
from torch import nn

clean = torch.sin(torch.arange(128) * torch.rand(4, 1, 1))
noisy = clean + 0.3 * torch.randn_like(clean)
encoder, decoder = make_enc_dec("analytic_free", 16, 16, stride=8)
masker = nn.Sequential(nn.Conv1d(8, 8, 3, padding=1), nn.Sigmoid())


def loss():
    spectrum = encoder(noisy)
    masked = transforms.apply_mag_mask(spectrum, masker(transforms.mag(spectrum)))
    return nn.functional.mse_loss(decoder(masked), clean)


train(torch.optim.Adam(nn.ModuleList([encoder, masker, decoder]).parameters(), 2e-3), loss)

for name in ("free", "param_sinc", "stft"):
    analysis, synthesis = make_enc_dec(name, 32, 17 if name == "param_sinc" else 16, stride=8)
    report(synthesis(analysis(noisy)), name)
analysis, synthesis = make_enc_dec("free", 32, 16, stride=8, who_is_pinv="dec")
report(synthesis(analysis(noisy)), "pseudoinverse")
stft = Encoder(TorchSTFTFB.from_torch_args(16, 8, 16, torch.hann_window(16)))
report(transforms.to_torch_complex(stft(noisy)), "spectrum")
report(PCEN(n_channels=1)(transforms.mag(stft(noisy))[:, None]), "pcen")
plain, _ = make_enc_dec("stft", 16, 16, stride=8)
report(griffin_lim(transforms.mag(plain(noisy)), plain, n_iter=2), "phases")
