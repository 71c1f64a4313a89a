"""Physics-informed networks: a heat equation with an unknown constant, L-BFGS, and a DeepONet."""

import os

import numpy as np
import torch
from harness import STEPS, report

os.environ["DDE_BACKEND"] = "pytorch"

import deepxde as dde

dde.config.set_random_seed(0)
diffusivity = dde.Variable(0.5)


def heat(x, u):
    return dde.grad.jacobian(u, x, j=1) - diffusivity * dde.grad.hessian(u, x, i=0, j=0)


class Report(dde.callbacks.Callback):
    def on_epoch_end(self):
        report(sum(self.model.train_state.loss_train))


domain = dde.geometry.GeometryXTime(dde.geometry.Interval(0, 1), dde.geometry.TimeDomain(0, 1))
conditions = [
    dde.icbc.DirichletBC(domain, lambda x: 0, lambda x, on: on and x[0] < 0.5),
    dde.icbc.NeumannBC(domain, lambda x: 0, lambda x, on: on and x[0] > 0.5),
    dde.icbc.IC(domain, lambda x: np.sin(np.pi / 2 * x[:, :1]), lambda x, on: on),
]
data = dde.data.TimePDE(domain, heat, conditions, num_domain=32, num_boundary=12, num_initial=8)
model = dde.Model(data, dde.nn.FNN([2, 16, 16, 1], "tanh", "Glorot normal"))
model.compile("adam", lr=0.003, external_trainable_variables=diffusivity, decay=("step", 20, 0.8))
model.train(iterations=STEPS, display_every=1, callbacks=[Report()], verbose=0)
report(diffusivity, "diffusivity")
report(model.predict(data.train_x[:8], operator=heat), "residual")

model.restore(model.save("heat"))
dde.optimizers.LBFGS_options.update(maxiter=4, iter_per_step=4)
model.compile("L-BFGS")
report(model.train(verbose=0)[1].loss_train, "L-BFGS")

inputs, grid = torch.randn(12, 5).numpy(), torch.linspace(0, 1, 5)[:, None].numpy()
pairs = (inputs, grid), inputs.cumsum(1) / 5
network = dde.nn.DeepONetCartesianProd([5, 8, 8], [1, 8, 8], "relu", "Glorot uniform")
model = dde.Model(dde.data.TripleCartesianProd(*pairs, *pairs), network)
model.compile("adam", lr=0.003, metrics=["mean l2 relative error"])
report(model.train(iterations=8, display_every=1, verbose=0)[0].loss_train, "DeepONet")
