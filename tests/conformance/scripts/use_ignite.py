"""A classifier under ignite's engines, with metrics, a schedule and checkpoints."""

import torch
from harness import STEPS, report
from ignite import engine, handlers, metrics, utils
from torch import nn

utils.manual_seed(0)
x = torch.randn(64, 6)
data = torch.utils.data.TensorDataset(x, x[:, :3].argmax(1))
loader = torch.utils.data.DataLoader(data, 16, shuffle=True)
model = nn.Sequential(nn.Linear(6, 16), nn.BatchNorm1d(16), nn.Tanh(), nn.Linear(16, 3))
optimizer, objective = torch.optim.SGD(model.parameters(), 0.05, 0.9), nn.CrossEntropyLoss()
trainer = engine.create_supervised_trainer(model, optimizer, objective)
measures = {
    "accuracy": metrics.Accuracy(),
    "entropy": metrics.Loss(objective),
    "f1": metrics.Fbeta(1.0),
    "confusion": metrics.ConfusionMatrix(3),
    "top": metrics.TopKCategoricalAccuracy(2),
}
evaluator = engine.create_supervised_evaluator(model, measures)
metrics.RunningAverage(output_transform=lambda loss: loss).attach(trainer, "running")
average = handlers.EMAHandler(model, 0.1)
average.attach(trainer)
state = {"model": model, "optimizer": optimizer, "trainer": trainer}
checkpoint, events = handlers.ModelCheckpoint("checkpoints"), engine.Events
schedule = handlers.CosineAnnealingScheduler(optimizer, "lr", 0.05, 0.01, 32)
trainer.add_event_handler(events.ITERATION_STARTED, schedule)
trainer.add_event_handler(events.ITERATION_COMPLETED, handlers.TerminateOnNan())
trainer.add_event_handler(events.ITERATION_COMPLETED, lambda: report(trainer.state.output))
trainer.add_event_handler(events.EPOCH_COMPLETED(every=4), checkpoint, state)
trainer.run(loader, STEPS // len(loader))

report(trainer.state.metrics["running"], "running")
report(average.ema_model(x[:4]), "averaged")
nn.init.zeros_(model[0].weight)
handlers.Checkpoint.load_objects(state, checkpoint.last_checkpoint)
for name, value in evaluator.run(loader).metrics.items():
    report(value, name)
