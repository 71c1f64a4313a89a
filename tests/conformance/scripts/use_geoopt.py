"""Riemannian optimizers on the Poincaré ball and on other manifolds; a sampler."""

import copy

import geoopt
import torch
from harness import report, train

ball = geoopt.PoincareBall()
points = geoopt.ManifoldParameter(ball.random(8, 2, std=0.3))
left, right = torch.triu_indices(8, 8, 1)
wanted = (right - left).sqrt()


def stress():
    return (ball.dist(points[left], points[right]) - wanted).square().mean()


train(geoopt.optim.RiemannianAdam([points], 0.01, stabilize=10), stress)
report(ball.mobius_matvec(torch.randn(3, 2), points), "Möbius")
report(ball.weighted_midpoint(copy.deepcopy(points)), "midpoint")


def fit(manifold, *shape):
    point, target = geoopt.ManifoldParameter(manifold.random(*shape)), manifold.random(*shape)
    optimizer = geoopt.optim.RiemannianSGD([point], 0.02, momentum=0.9)
    train(optimizer, lambda: (point - target).square().sum(), type(manifold).__name__)


fit(geoopt.Sphere(), 3, 4)
fit(geoopt.EuclideanStiefel(), 5, 2)
fit(geoopt.CanonicalStiefel(), 5, 2)
fit(geoopt.SymmetricPositiveDefinite(), 3, 3)
fit(geoopt.BirkhoffPolytope(), 3, 3)
fit(geoopt.ProductManifold((geoopt.Sphere(), 3), (geoopt.Euclidean(), 2)), 2, 5)

lorentz = geoopt.Lorentz()
ends = lorentz.random_normal(2, 3, std=0.5)
report(lorentz.dist(ends[0], ends[1]), "Lorentz")

position = geoopt.ManifoldParameter(geoopt.Euclidean(1).random(4))
sampler = geoopt.samplers.RSGLD([position], epsilon=0.01)
for _ in range(4):
    sampler.step(lambda: 3 * position[0])
report(position, "sampled")
