"""Radial MRI with several coils: a reconstruction by descent, and each form of the NUFFT."""

import torch
import torchkbnufft as tkbn
from harness import report, train

size = (12, 12)
angles = torch.arange(8)[:, None] * 1.9416
radii = torch.linspace(-3, 3, 16)
trajectory = torch.stack([radii * angles.cos(), radii * angles.sin()]).flatten(1)
image = torch.randn(1, 1, *size, dtype=torch.cfloat)
coils = torch.randn(1, 2, *size, dtype=torch.cfloat)
forward, adjoint = tkbn.KbNufft(im_size=size), tkbn.KbNufftAdjoint(im_size=size)
data = forward(image, trajectory, smaps=coils, norm="ortho")

guess = torch.zeros_like(image, requires_grad=True)
train(
    torch.optim.Adam([guess], 0.01),
    lambda: (forward(guess, trajectory, smaps=coils, norm="ortho") - data).abs().square().mean(),
)

weights = tkbn.calc_density_compensation_function(trajectory, size)
report(weights, "density")
report(adjoint(data * weights, trajectory, smaps=coils), "adjoint")
matrices = tkbn.calc_tensor_spmatrix(trajectory, size)
report(adjoint(forward(image, trajectory, matrices), trajectory, matrices), "sparse")
kernel = tkbn.calc_toeplitz_kernel(trajectory, size, norm="ortho")
report(tkbn.ToepNufft()(image, kernel, smaps=coils, norm="ortho"), "toeplitz")
batch = torch.stack([trajectory, 0.5 * trajectory])
report(adjoint(forward(image.repeat(2, 1, 1, 1), batch), batch), "batched")
report(forward(torch.view_as_real(image), trajectory), "pairs")
