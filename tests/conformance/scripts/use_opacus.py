"""Private training, with each sample's gradient from hooks, from vmap, or only as a norm."""

import torch
from harness import STEPS, report
from opacus import PrivacyEngine
from opacus.validators import ModuleValidator
from torch import nn


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.memory, self.head = nn.Embedding(9, 4), nn.LSTM(4, 4), nn.Linear(4, 2)
        self.memory.batch_first = True

    def forward(self, tokens):
        return self.head(self.memory(self.embed(tokens))[0][:, -1])


def convolutional():
    layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(), nn.LayerNorm(64)
    return nn.Sequential(*layers, nn.Linear(64, 2))


def fit(model, x, series, steps, mode):
    model, engine, objective = (
        ModuleValidator.fix(model),
        PrivacyEngine(accountant="rdp"),
        nn.CrossEntropyLoss(),
    )
    data = torch.utils.data.TensorDataset(x, (x.flatten(1)[:, -1] > 0).long())
    model, optimizer, *changed, loader = engine.make_private(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), 0.05),
        criterion=objective,
        data_loader=torch.utils.data.DataLoader(data, 16),
        noise_multiplier=0.8,
        max_grad_norm=1.0,
        grad_sample_mode=mode,
    )
    for _ in range(steps // len(loader)):
        for inputs, targets in loader:
            optimizer.zero_grad()
            loss = (changed[0] if changed else objective)(model(inputs), targets)
            loss.backward()
            optimizer.step()
            report(loss.item(), series)
    report(engine.get_epsilon(1e-5), "epsilon")


images = torch.randn(64, 1, 6, 6)
fit(convolutional(), images, "loss", STEPS, "hooks")
for mode in "functorch", "ghost":
    fit(convolutional(), images, mode, 8, mode)
fit(Reader(), torch.randint(9, (64, 3)), "recurrent", 8, "hooks")
