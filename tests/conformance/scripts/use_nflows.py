"""A conditional autoregressive flow; splines, linear transforms and the ready-made flows."""

import torch
from harness import report, train
from nflows import distributions, flows, transforms as T
from nflows.nn.nets import ResidualNet

context = torch.randn(32, 2)
x = torch.cat([context.sin(), context.square()], 1) + 0.3 * torch.randn(32, 4)


def fit(flow, series, context=None):
    # Norms leave some gradients that are only rounding, which Adam would magnify.
    optimizer = torch.optim.SGD(flow.parameters(), 0.002, momentum=0.9)
    train(optimizer, lambda: -flow.log_prob(x, context).mean(), series)
    report(flow.eval().sample(3, None if context is None else context[:2]), f"{series}, samples")


def flow_of(*transforms):
    return flows.Flow(T.CompositeTransform(transforms), distributions.StandardNormal([4]))


def autoregressive():
    return T.MaskedAffineAutoregressiveTransform(4, 16, context_features=2)


def conditioner(inputs, outputs):
    return ResidualNet(inputs, outputs, hidden_features=8, num_blocks=1)


fit(flow_of(autoregressive(), T.RandomPermutation(4), autoregressive()), "loss", context)
for kind in "RationalQuadratic", "Quadratic", "Linear":
    coupling = getattr(T, f"Piecewise{kind}CouplingTransform")
    fit(flow_of(coupling([1, 0, 1, 0], conditioner, tails="linear", tail_bound=4.0)), kind)
fit(flow_of(T.ActNorm(4), T.LULinear(4), T.QRLinear(4, 2), T.SVDLinear(4, 2)), "linear")
fit(flows.SimpleRealNVP(4, 8, 2, 1, batch_norm_between_layers=True), "real NVP")
