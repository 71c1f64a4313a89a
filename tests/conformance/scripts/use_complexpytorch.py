"""A complex convolutional classifier, with batch norm and pooling."""

import torch
from complexPyTorch import complexFunctions as functions, complexLayers as layers
from harness import train
from torch import nn

model = nn.ModuleList(
    [layers.ComplexConv2d(1, 3, 3), layers.ComplexBatchNorm2d(3), layers.ComplexLinear(27, 4)]
)
x = torch.randn(6, 1, 8, 8, dtype=torch.complex64)


def loss():
    pooled = functions.complex_max_pool2d(model[1](model[0](x)), 2, 2)
    scores = model[2](functions.complex_relu(pooled).view(6, -1)).abs()
    return nn.functional.cross_entropy(scores, torch.arange(6) % 4)


# The bias before the batch norm has only rounding for a gradient, which Adam would magnify.
train(torch.optim.SGD(model.parameters(), 0.01, momentum=0.9), loss)
