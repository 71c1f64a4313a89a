"""Invertible networks: a sequence of blocks, and a graph with a condition, for images."""

import FrEIA.framework as Ff
import FrEIA.modules as Fm
import torch
from harness import report, train
from torch import nn


def dense(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 16), nn.Tanh(), nn.Linear(16, outputs))


def convolution(inputs, outputs):
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def fit(network, x, series, **condition):
    def loss():
        z, log_determinant = network(x, **condition)
        return (0.5 * z.square().sum(1) - log_determinant).mean()

    # ActNorm starts where some gradients are only rounding, which Adam would magnify.
    train(torch.optim.SGD(network.parameters(), 0.002, momentum=0.9), loss, series)
    z = torch.randn(len(x), x[0].numel())
    report(network(z, rev=True, **condition)[0], f"{series}, samples")


sequence = Ff.SequenceINN(4)
sequence.append(Fm.AllInOneBlock, subnet_constructor=dense, permute_soft=True)
sequence.append(Fm.AllInOneBlock, subnet_constructor=dense, learned_householder_permutation=1)
sequence.append(Fm.GINCouplingBlock, subnet_constructor=dense)
fit(sequence, torch.randn(32, 4).cumsum(1), "loss")

condition, nodes = Ff.ConditionNode(2), [Ff.InputNode(1, 4, 4)]
for module, arguments in [
    (Fm.HaarDownsampling, {}),
    (Fm.ActNorm, {}),
    (Fm.GLOWCouplingBlock, {"subnet_constructor": convolution}),
    (Fm.IRevNetDownsampling, {}),
    (Fm.Flatten, {}),
    (Fm.PermuteRandom, {"seed": 0}),
    (Fm.HouseholderPerm, {"n_reflections": 2}),
]:
    nodes.append(Ff.Node(nodes[-1], module, arguments))
nodes.append(Ff.Node(nodes[-1], Fm.RNVPCouplingBlock, {"subnet_constructor": dense}, condition))
graph = Ff.GraphINN([*nodes, condition, Ff.OutputNode(nodes[-1])])
fit(graph, torch.randn(8, 1, 4, 4), "graph", c=[torch.randn(8, 2)])
