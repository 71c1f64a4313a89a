"""Small training runs that between them use most of the engine. Child processes import them too."""

import hashlib

import numpy as np

import autobit as torch
from autobit import nn
from autobit.nn import functional as F
from autobit.optim import lr_scheduler
from autobit.utils.checkpoint import checkpoint

MODES = ("eager", "whole step", "model alone")


class Job:
    """`job()` takes a step. Weights and data depend on `seed`, not the default generator."""

    shape = (8, 4)
    dtype = torch.float32

    def __init__(self, mode="eager", seed=0):
        self.model = self.build()
        generator = torch.Generator().manual_seed(seed)
        for parameter in self.model.parameters():
            nn.init.normal_(parameter, std=0.3, generator=generator)
        self.x = torch.randn(self.shape, dtype=self.dtype, generator=generator)
        self.optimizer = self.optimize(self.model.parameters())
        self.scheduler = self.schedule(self.optimizer)
        self.forward, self.step = self.model, self.train
        if mode == "whole step":
            self.compiled = self.step = torch.compile(self.train, fullgraph=True)
        elif mode == "model alone":
            self.compiled = self.forward = torch.compile(self.model, fullgraph=True)

    def build(self):
        return nn.Sequential(nn.Linear(self.shape[1], 6), nn.Tanh(), nn.Linear(6, 2))

    def optimize(self, parameters):
        return torch.optim.SGD(parameters, lr=0.01, momentum=0.5)

    def schedule(self, optimizer):
        return None

    def loss(self, x):
        return (self.forward(x) - 1).abs().square().mean()

    def train(self, x):
        self.optimizer.zero_grad()
        loss = self.loss(x)
        loss.backward()
        self.optimizer.step()
        if self.scheduler:
            self.scheduler.step()
        return loss.detach()

    def __call__(self):
        return self.step(self.x)

    def weights(self):
        state = self.model.state_dict().values()
        return np.concatenate([x.numpy(force=True).ravel() for x in state])

    def run(self, steps):
        for _ in range(steps):
            self()
        return self.weights()


class Convolutions(Job):
    shape = (4, 2, 6, 6)

    def build(self):
        layers = nn.BatchNorm2d(2), nn.Conv2d(2, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.2)
        return nn.Sequential(*layers)

    def optimize(self, parameters):
        return torch.optim.AdamW(parameters)

    def schedule(self, optimizer):
        return lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 7)


class _Sequences(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.table, self.rnn = nn.Embedding(5, width), nn.GRU(width, width)
        self.attention = nn.MultiheadAttention(width, 2)

    def forward(self, x):
        x = self.rnn(x + self.table((x[..., 0] > 0).long()))[0]
        return F.layer_norm(self.attention(x, x, x)[0], x.shape[-1:])


class Sequences(Job):
    shape = (2, 2, 4)

    def build(self):
        return _Sequences(self.shape[-1])

    def optimize(self, parameters):
        return torch.optim.RMSprop(parameters, lr=1e-3)

    def schedule(self, optimizer):
        return lr_scheduler.LambdaLR(optimizer, lambda epoch: 1 / (1 + epoch))


class _Spectrum(nn.Linear):
    def forward(self, x):
        return torch.fft.ifft(torch.fft.fft(x) @ self.weight.mH).conj() + self.bias.neg_view()


class Complex(Job):
    dtype = torch.complex64

    def build(self):
        return _Spectrum(self.shape[1], self.shape[1], dtype=self.dtype)

    def optimize(self, parameters):
        return torch.optim.Adam(parameters, amsgrad=True)


class _Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(result := x.exp())
        return result

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0]


class _Writes(nn.Linear):
    def forward(self, x):
        y = super().forward(x)
        y[:, :2].tanh_()
        y[0] = y[1] * 2
        return _Exp.apply(y)


class FunctionsAndViews(Job):
    def build(self):
        model = _Writes(4, 3)
        model.weight.register_hook(lambda grad: grad.clamp(-1, 1))
        return model


class Hooks(Job):
    def build(self):
        model = super().build()
        model[0].register_forward_hook(lambda module, args, result: result * 2)
        nn.utils.weight_norm(model[0])
        return model

    def loss(self, x):
        y = self.forward(x)
        y.register_hook(torch.sin)
        y.retain_grad()
        return checkpoint(torch.cos, y).sum()

    def optimize(self, parameters):
        return torch.optim.Adagrad(parameters)


class GradientPenalty(Job):
    def build(self):
        return nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(0.2), nn.Tanh())

    def loss(self, x):
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(self.forward(x).sum(), x, create_graph=True)
        return slope.square().mean()


class Wide(Job):
    """Large enough for generated loops and their threads."""

    shape = (1031, 67)

    def build(self):
        return nn.Sequential(nn.Linear(67, 131), nn.GELU(), nn.LayerNorm(131), nn.LogSoftmax(0))


JOBS = [Job, Convolutions, Sequences, Complex, FunctionsAndViews, Hooks, GradientPenalty]


def digest(kind, mode, steps=5):
    """Every bit of the losses, gradients and weights over some steps from a fixed seed."""
    torch.manual_seed(0)
    job, seen = kind(mode), hashlib.sha256()
    for _ in range(steps):
        for x in job(), *(parameter.grad for parameter in job.model.parameters()):
            seen.update(x.numpy(force=True).tobytes())
        seen.update(job.weights().tobytes())
    return seen.hexdigest()
