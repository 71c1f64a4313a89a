"""Loops as people write them. Each yields after a step. As a program, it prints their digests."""

import hashlib
import itertools

import autobit as torch
from autobit import nn
from autobit.core.modes import current
from autobit.nn import functional as F
from autobit.utils.data import DataLoader, TensorDataset


def network(inputs, outputs, *middle):
    return nn.Sequential(nn.Linear(inputs, 8), *middle, nn.Tanh(), nn.Linear(8, outputs))


def classifier(workers=0):
    """The last batch of each epoch is smaller, and an evaluation follows."""
    x = torch.randn(164, 4)
    labels = (x[:, 0] > 0).long() + (x[:, 1] > 0)
    loader = DataLoader(TensorDataset(x, labels), 8, shuffle=True, num_workers=workers)
    model = network(4, 3, nn.BatchNorm1d(8), nn.Dropout(0.1))
    optimizer = torch.optim.Adam(model.parameters())
    while True:
        model.train()
        for batch, targets in loader:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(batch), targets)
            loss.backward()
            optimizer.step()
            yield loss.item()
        with torch.no_grad():
            assert model.eval()(x).isfinite().all()


def gan():
    maker, critic = network(2, 4), network(4, 1)
    optimizers = [torch.optim.Adam(x.parameters(), betas=(0.5, 0.9)) for x in (critic, maker)]

    def judged(x, label):
        return F.binary_cross_entropy_with_logits(critic(x), torch.full((8, 1), label))

    while True:
        fake = maker(torch.randn(8, 2))
        optimizers[0].zero_grad()
        (judged(torch.randn(8, 4) + 1, 1.0) + judged(fake.detach(), 0.0)).backward()
        optimizers[0].step()
        optimizers[1].zero_grad()
        (loss := judged(fake, 1.0)).backward()
        optimizers[1].step()
        yield loss.item()


def reading_before_backward():
    model, x = network(4, 1), torch.randn(8, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.5)
    while True:
        value = (loss := model(x).square().mean()).item()
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        yield value


def changing_numbers():
    model, x = network(4, 1), torch.randn(8, 4)
    optimizer = torch.optim.AdamW(model.parameters())
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1000)
    for step in itertools.count():
        loss = model(x).square().mean() * (1 + step / 1000)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
        yield loss.item()


def updating_by_hand():
    w, x = torch.randn(4, 2, dtype=torch.complex64, requires_grad=True), torch.randn(8, 4) * 1j
    for step in itertools.count():
        loss = (x @ w.conj() - 1).abs().square().mean()
        loss.backward()
        with torch.no_grad():
            w -= w.grad / (20 + step)
        w.grad = None
        yield loss.item()


class _RoundedForward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.tanh()

    @staticmethod
    def backward(ctx, grad):
        return grad / (1 + ctx.saved_tensors[0].abs())


def with_users_code():
    model, x = network(4, 2), torch.randn(8, 4)
    model[0].weight.register_hook(lambda grad: grad.clamp(-1, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    while True:
        y = _RoundedForward.apply(model(x))
        y.register_hook(lambda grad: grad / 2)
        optimizer.zero_grad()
        (loss := y.square().mean()).backward()
        optimizer.step()
        yield loss.item()


LOOPS = [
    classifier,
    gan,
    reading_before_backward,
    changing_numbers,
    updating_by_hand,
    with_users_code,
]


def take(loop, steps):
    return [*itertools.islice(loop, steps)]


def digest(loop, steps=200):
    """Every bit of the losses from a fixed seed, and the ops that ran fused."""
    torch.manual_seed(0)
    before, losses = current.pulse.ops_fused, take(loop(), steps)
    return [hashlib.sha256(repr(losses).encode()).hexdigest(), current.pulse.ops_fused - before]


if __name__ == "__main__":
    print([digest(classifier), digest(gan)])
