"""An unrolled network for MRI; other physics, classical solvers, and losses without a target."""

import deepinv as dinv
import torch
from deepinv.optim import L2, PGD, PnP, TVPrior
from harness import report, train

size = (2, 16, 16)
x = torch.rand(2, *size)
mask = dinv.physics.generator.GaussianMaskGenerator(size, acceleration=2).step()["mask"]
mri = dinv.physics.MRI(mask, img_size=size, noise_model=dinv.physics.GaussianNoise(0.05))
y = mri(x)
denoiser = dinv.models.DnCNN(2, 2, depth=3, nf=8, pretrained=None)
model = PGD(L2(), PnP(denoiser), stepsize=0.8, sigma_denoiser=0.05, max_iter=2, unfold=True)
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
train(optimizer, lambda: dinv.loss.SupLoss()(x_net=model(y, mri), x=x).mean())

equivariance = dinv.loss.EILoss(dinv.transform.Shift())
train(optimizer, lambda: equivariance(model(y, mri), mri, model).mean(), "equivariant", 3)
report(dinv.metric.PSNR()(model(y, mri), x), "psnr")

picture = x[:1, :1]
kernel = dinv.physics.functional.gaussian_blur(sigma=(1.0, 0.7), angle=20.0)
operators = [
    dinv.physics.BlurFFT((1, 16, 16), kernel),
    dinv.physics.Blur(kernel, padding="reflect"),
    dinv.physics.Downsampling((1, 16, 16), "bicubic", 2),
    dinv.physics.Inpainting((1, 16, 16), 0.6),
    dinv.physics.Tomography(6, 16, normalize=True),
]
for physics in operators:
    measured = physics(picture)
    report(physics.prox_l2(physics.A_adjoint(measured), measured, 0.5), type(physics).__name__)
solver = PGD(L2(), TVPrior(n_it_max=5), lambda_reg=0.05, max_iter=4)
report(solver(operators[0](picture), operators[0]), "variation")
report(dinv.physics.RandomPhaseRetrieval(20, (1, 16, 16))(picture.cfloat()), "phaseless")
