"""A variational circuit by backpropagation and by parameter shifts, and a hybrid network."""

import pennylane as qml
import torch
from harness import report, train
from torch import nn

device = qml.device("default.qubit", wires=4)
energy = qml.Hamiltonian([1, 0.5, -0.3], [qml.Z(0) @ qml.Z(1), qml.X(2), qml.Y(1) @ qml.Y(3)])


def ansatz(weights):
    qml.StronglyEntanglingLayers(weights, range(4))
    return qml.expval(energy)


def minimise(series, steps=None, on=device, circuit=ansatz, **options):
    node = qml.QNode(circuit, on, interface="torch", **options)
    weights = torch.rand(2, 4, 3, dtype=torch.float64, requires_grad=True)
    train(torch.optim.Adam([weights], 0.05), lambda: node(weights), series, steps)


def noisy(weights):
    qml.StronglyEntanglingLayers(weights, range(4))
    qml.AmplitudeDamping(0.1, wires=1)
    return qml.purity([0, 1])


@qml.qnode(device)
def layer(inputs, weights):
    qml.AngleEmbedding(inputs, range(4))
    qml.BasicEntanglerLayers(weights, range(4))
    return [qml.expval(qml.Z(wire)) for wire in range(4)]


minimise("loss")
minimise("shifts", 2, diff_method="parameter-shift")
minimise("mixed", 3, qml.device("default.mixed", wires=4), noisy)

model = nn.Sequential(nn.Linear(3, 4), qml.qnn.TorchLayer(layer, {"weights": (2, 4)}))
x, y = torch.randn(8, 3), torch.rand(8, 4)
train(torch.optim.SGD(model.parameters(), 0.2), lambda: (model(x) - y).square().mean(), "hybrid")
report(torch.autograd.functional.jacobian(model, x[0]), "jacobian")
