"""A phase-only hologram that is found by descent, and each model of propagation."""

import torch
from harness import report, train
from odak.learn import tools, wave

# A near field: odak works in float32, where the phase of a long path is mostly rounding.
wavelength, pitch, distance = 515e-9, 1e-6, 3e-6
k = wave.wavenumber(wavelength)
target = torch.zeros(16, 16)
target[4:12, 6:10] = 2
phase = torch.rand(16, 16, requires_grad=True)
smoothness = wave.phase_gradient()


def loss():
    hologram = wave.generate_complex_field(1.0, phase)
    image = wave.propagate_beam(hologram, k, 3 * distance, pitch, wavelength)
    error = torch.nn.functional.mse_loss(wave.calculate_amplitude(image) ** 2, target)
    return error + 0.1 * smoothness(phase)


train(torch.optim.Adam([phase], 0.01), loss)

field = wave.generate_complex_field(1 + target, phase.detach())
for kind in ("Angular Spectrum", "Transfer Function Fresnel", "Impulse Response Fresnel"):
    image = wave.propagate_beam(field, k, distance, pitch, wavelength, kind, samples=[2, 2, 2, 2])
    report(wave.calculate_amplitude(image), kind)
report(wave.gerchberg_saxton(field, 2, distance, pitch, wavelength)[1].abs(), "gerchberg")
report(wave.quadratic_phase_function(16, 16, k, focal=1e-3, dx=pitch), "lens")
report(wave.speckle_contrast(kernel_size=3)(1 + torch.rand(16, 16)), "speckle")
report(tools.blur_gaussian(target, kernel_length=[5, 5]), "blur")
