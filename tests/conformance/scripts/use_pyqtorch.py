"""A variational circuit under each way of differentiating; evolution, noise and sampling."""

import pyqtorch as pyq
import torch
from harness import report, train
from pyqtorch.composite import hea
from pyqtorch.noise import DigitalNoiseProtocol, DigitalNoiseType
from pyqtorch.utils import DiffMode

gates, angles = hea(3, 1, "theta")
circuit = pyq.QuantumCircuit(3, [pyq.RX(0, "x"), *gates])
observable = pyq.Observable([pyq.Z(0), pyq.Z(2)])
state, x = pyq.zero_state(3), torch.linspace(0, 2, 4)


def loss(mode=DiffMode.AD, x=x):
    values = pyq.expectation(circuit, state, {"x": x, **angles}, observable, mode)
    return (values - x.sin()).square().mean()


train(torch.optim.Adam(angles.values(), 0.01), loss)
for mode in (DiffMode.ADJOINT, DiffMode.GPSR):
    train(torch.optim.SGD(angles.values(), 0.05), lambda m=mode: loss(m, x[1:2]), mode.name, 2)

generator = pyq.Add([pyq.Scale(pyq.X(0), "drive"), pyq.Sequence([pyq.Z(0), pyq.Z(1)])])
evolution = pyq.QuantumCircuit(2, [pyq.H(1), pyq.HamiltonianEvolution(generator, "t")])
pulse = {name: torch.rand(1, requires_grad=True) for name in ("drive", "t")}
start, spin = pyq.random_state(2), pyq.Observable([pyq.Z(0)])
optimizer = torch.optim.Adam(pulse.values(), 0.05)
train(optimizer, lambda: pyq.expectation(evolution, start, pulse, spin).sum(), "evolution")

noise = DigitalNoiseProtocol(DigitalNoiseType.DEPOLARIZING, 0.1)
noisy = pyq.QuantumCircuit(2, [pyq.H(0), pyq.CNOT(0, 1), pyq.X(1, noise=noise)])
report(pyq.run(noisy, start), "density")
report(evolution.tensor(pulse), "unitary")
counts = pyq.sample(evolution, start, pulse, n_shots=100)[0]
report([counts[bits] for bits in ("00", "01", "10", "11")], "counts")
report(pyq.expectation(circuit, state, {"x": x, **angles}, observable, DiffMode.GPSR, 100), "shots")
