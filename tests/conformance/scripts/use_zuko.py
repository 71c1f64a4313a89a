"""Conditional flows: splines, coupling, polynomials, a neural and a continuous one; a mixture."""

import torch
import zuko
from harness import report, train

context = torch.randn(32, 2)
x = torch.cat([context.sin(), context[:, :1] ** 2], 1) + 0.3 * torch.randn(32, 3)
small = {"hidden_features": [16]}


def fit(flow, series, steps=None):
    optimizer = torch.optim.Adam(flow.parameters(), 0.003)
    train(optimizer, lambda: -flow(context).log_prob(x).mean(), series, steps)
    report(flow(context[0]).sample((4,)), f"{series}, samples")


fit(zuko.flows.NSF(3, 2, transforms=2, **small), "loss")
fit(zuko.flows.NICE(3, 2, **small), "coupling", 3)
fit(zuko.flows.SOSPF(3, 2, transforms=1, **small), "squares", 3)
fit(zuko.flows.BPF(3, 2, transforms=1, **small), "Bernstein", 3)
fit(zuko.flows.NAF(3, 2, transforms=1, network=small, **small), "neural", 3)
fit(zuko.flows.GF(3, 2, transforms=2, **small), "Gaussianization", 3)
fit(zuko.flows.CNF(3, 2, **small), "continuous", 2)
fit(zuko.mixtures.GMM(3, 2, components=2, **small), "mixture", 3)

flow = zuko.flows.MAF(2, **small)


def reverse_divergence():
    z, log_q = flow().rsample_and_log_prob((32,))
    return (log_q + (z - 1).square().sum(-1)).mean()


train(torch.optim.Adam(flow.parameters(), 0.003), reverse_divergence, "reverse")
