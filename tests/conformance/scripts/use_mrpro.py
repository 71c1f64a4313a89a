"""Quantitative MRI through an operator algebra, with solvers, wavelets and rotations."""

import torch
from harness import report, train
from mrpro import operators
from mrpro.algorithms.optimizers import cg, pdhg
from mrpro.data import Rotation, SpatialDimension
from mrpro.operators.functionals import MSE, L1Norm, L2NormSquared
from mrpro.operators.models import InversionRecovery
from mrpro.phantoms import EllipsePhantom
from mrpro.phantoms.coils import birdcage_2d

size = SpatialDimension(1, 16, 16)
image = EllipsePhantom().image_space(size).to(torch.cfloat)
encode = operators.FastFourierOp(dim=(-2, -1)) @ operators.SensitivityOp(birdcage_2d(3, size))
signal = encode @ InversionRecovery(torch.tensor([0.1, 0.5, 2.0]))
(data,) = signal(image, 0.5 + torch.rand(image.shape))
objective = MSE(data) @ signal @ operators.ConstraintsOp([(None, None), (0.1, 3.0)])
density = torch.randn_like(image).requires_grad_()
relaxation = torch.zeros(image.shape, requires_grad=True)
train(torch.optim.Adam([density, relaxation], 0.01), lambda: objective(density, relaxation)[0])

(measured,) = encode(image + 0.1 * torch.randn_like(image))
gradient = operators.FiniteDifferenceOp(dim=(-2, -1), mode="forward")
normal = encode.gram + 0.1 * gradient.gram
report(cg(normal, encode.H(measured), max_iterations=4)[0], "cg")
costs = operators.ProximableFunctionalSeparableSum(L2NormSquared(target=measured), 0.1 * L1Norm())
stacked = operators.LinearOperatorMatrix([[encode], [gradient]])
report(pdhg(costs, None, stacked, (torch.zeros_like(image),), max_iterations=4)[0], "pdhg")
report(operators.WaveletOp((16, 16), wavelet_name="db2", level=1)(image)[0], "wavelets")
warp = operators.GridSamplingOp(None, *(2 * torch.rand(2, 1, 8, 8) - 1), size)
report(warp.gram(image.reshape(1, 1, 16, 16))[0], "warped")

rotation = Rotation.from_euler("xyz", torch.rand(4, 3))
report((rotation @ rotation[0].inv()).as_rotvec(), "composed")
report(rotation.mean()(torch.randn(5, 3)), "rotated")
