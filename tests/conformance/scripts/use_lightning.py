"""Fit, log, checkpoint and resume."""

import csv

import lightning as L
import torch
from harness import STEPS, report
from lightning.pytorch import callbacks, loggers
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset


class Classifier(L.LightningModule):
    def __init__(self, width=64, lr=3e-3):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Sequential(
            nn.Linear(20, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 4)
        )
        self.series = "loss"

    def training_step(self, batch, index):
        loss = F.cross_entropy(self.net(batch[0]), batch[1])
        self.log("train_loss", loss)
        return loss

    def on_train_batch_end(self, outputs, batch, index):
        report(outputs["loss"], self.series)

    def validation_step(self, batch, index):
        self.log("val_loss", F.cross_entropy(self.net(batch[0]), batch[1]))

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), self.hparams.lr)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)]


def trainer(steps, **options):
    logs = [loggers.CSVLogger(".", "csv"), loggers.TensorBoardLogger(".", "board")]
    return L.Trainer(max_steps=steps, logger=logs, enable_progress_bar=False, **options)


L.seed_everything(1)
x = torch.randn(2048, 20)
data = TensorDataset(x, (x @ torch.randn(20, 4)).argmax(1))
batches, held = DataLoader(data, 32, shuffle=True), DataLoader(data, 1024)
saving = callbacks.ModelCheckpoint("checkpoints", monitor="val_loss", save_last=True)
first = trainer(STEPS, callbacks=[saving, callbacks.LearningRateMonitor()], gradient_clip_val=1)
first.fit(Classifier(), batches, held)
with open("csv/version_0/metrics.csv") as file:
    report([float(row["val_loss"]) for row in csv.DictReader(file) if row["val_loss"]], "logged")

resumed = Classifier()
resumed.series = "resumed"
trainer(STEPS + 16).fit(resumed, batches, held, ckpt_path=saving.last_model_path)
best = Classifier.load_from_checkpoint(saving.best_model_path)
report(trainer(0).validate(best, held)[0]["val_loss"], "best")

averaged = Classifier()
averaged.series = "pruned and averaged"
extras = [
    callbacks.StochasticWeightAveraging(1e-3, 1, 1),
    callbacks.ModelPruning("l1_unstructured"),
]
trainer(-1, max_epochs=3, limit_train_batches=3, callbacks=extras[:1]).fit(averaged, batches)
trainer(-1, max_epochs=2, limit_train_batches=3, callbacks=extras[1:]).fit(averaged, batches)
