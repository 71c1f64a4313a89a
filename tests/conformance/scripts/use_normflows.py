"""Real NVP on two moons; spline, planar and residual flows; a small Glow."""

import normflows as nf
import torch
from harness import report, train

target = nf.distributions.TwoMoons()
x = target.sample(64)


def model_of(*flows):
    return nf.NormalizingFlow(nf.distributions.DiagGaussian(2), flows, target)


def fit(model, loss, series, steps=None):
    # ActNorm starts where some gradients are only rounding, which Adam would magnify.
    train(torch.optim.SGD(model.parameters(), 0.002, momentum=0.9), loss, series, steps)


def coupling():
    return nf.flows.AffineCouplingBlock(nf.nets.MLP([1, 16, 2], init_zeros=True))


model = model_of(coupling(), nf.flows.Permute(2, "swap"), coupling(), nf.flows.ActNorm(2))
fit(model, lambda: model.forward_kld(x), "loss")
report(model.sample(5)[0], "samples")

spline = nf.flows.AutoregressiveRationalQuadraticSpline(2, 1, 8)
model = model_of(spline, nf.flows.LULinearPermute(2))
fit(model, lambda: model.forward_kld(x), "splines", 4)
report(model.sample(5)[0], "spline samples")

model = model_of(nf.flows.Planar((2,)), nf.flows.Radial((2,)))
fit(model, lambda: model.reverse_kld(32), "planar", 4)

model = model_of(nf.flows.Residual(nf.nets.LipschitzMLP([2, 8, 2], lipschitz_const=0.9)))
fit(model, lambda: model.forward_kld(x), "residual", 3)
nf.utils.update_lipschitz(model, 5)
report(model.eval().log_prob(x[:4]), "residual density")

images, labels = torch.rand(6, 1, 4, 4), torch.arange(6) % 2
base = nf.distributions.ClassCondDiagGaussian((4, 2, 2), 2)
model = nf.MultiscaleFlow([base], [[nf.flows.GlowBlock(4, 8), nf.flows.Squeeze()]], [])
fit(model, lambda: model.forward_kld(images, labels), "Glow", 4)
report(model.sample(y=labels[:2])[0], "images")
