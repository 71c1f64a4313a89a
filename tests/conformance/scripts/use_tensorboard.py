"""A loop that logs through `torch.utils.tensorboard`, and what TensorBoard reads back."""

import torch
from harness import STEPS, report
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.tensorboard import SummaryWriter

model = nn.Sequential(nn.Linear(20, 64), nn.Tanh(), nn.Linear(64, 1))
optimizer = torch.optim.Adam(model.parameters(), 3e-3)
x = torch.randn(64, 20)
with SummaryWriter("board") as writer:
    for step in range(STEPS):
        loss = nn.functional.mse_loss(model(x), x[:, :1].sin())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        writer.add_scalar("loss", loss, step)
        report(loss)
    writer.add_histogram("weight", model[0].weight, 0)
    writer.add_images("inputs", x.sigmoid().view(4, 1, 16, 20), 0)
    writer.add_text("note", "a *small* model")
    writer.add_hparams({"lr": 3e-3}, {"last": loss.item()})

events = EventAccumulator("board").Reload()
report([event.value for event in events.Scalars("loss")], "scalars")
histogram, image = events.Histograms("weight")[0].histogram_value, events.Images("inputs")[0]
report([histogram.min, histogram.max, histogram.sum_squares], "histogram")
report([histogram.num, image.width, image.height], "sizes")
