"""A diffractive system that learns to split a beam; polarised and partly coherent light."""

import torch
import torchoptics
from harness import report, train
from torch.nn import Parameter
from torchoptics import Field, SpatialCoherence, System, profiles
from torchoptics.elements import Lens, LinearDetector, LinearPolarizer, PhaseModulator

torchoptics.set_default_spacing(10e-6)
torchoptics.set_default_wavelength(700e-9)
size, waist = 24, 50e-6
beam = Field(profiles.gaussian(size, waist))
target = Field(profiles.hermite_gaussian(size, 1, 0, waist), z=0.02).normalize()
masks = [PhaseModulator(Parameter(0.1 * torch.randn(size, size)), z=z) for z in (0, 0.01)]
system = System(*masks)
train(
    torch.optim.Adam(system.parameters(), 0.02),
    lambda: 1 - system.measure_at_z(beam, 0.02).inner(target).abs().square(),
)

vortex = Field(profiles.laguerre_gaussian(size, 1, 2, waist))
lens = Lens(size, Parameter(torch.tensor(0.02)), z=0.002)
optimizer = torch.optim.Adam(lens.parameters(), 1e-4)
train(optimizer, lambda: System(lens).measure_at_z(vortex, 0.01).std().sum(), "focus")
for method in ("ASM", "DIM", "ASM_FRESNEL"):
    options = {"propagation_method": method, "interpolation_mode": "bilinear"}
    report(vortex.propagate(8, 0.004, spacing=15e-6, **options).data, method)
report(LinearDetector(torch.rand(3, size, size))(vortex), "detector")
report(profiles.zernike(8, 3, 1, 40e-6), "zernike")
report(profiles.bessel(8, 0.01), "bessel")

polarised = torch.zeros(3, 8, 8)
polarised[0] = 1
report(LinearPolarizer(8, 0.3)(Field(polarised)).power(), "malus")
coherence = SpatialCoherence(profiles.gaussian_schell_model(6, 30e-6, 20e-6))
report(coherence.propagate_to_z(0.001).intensity(), "coherence")
