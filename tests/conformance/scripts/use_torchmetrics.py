"""Metrics inside a training loop, and one of each family."""

import torch
import torchmetrics as M
from harness import STEPS, report
from torch import nn

x = torch.randn(128, 20)
y = (x @ torch.randn(20, 4)).argmax(1)
model = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 4))
optimizer = torch.optim.Adam(model.parameters(), 3e-3)
accuracy, mean = M.Accuracy("multiclass", num_classes=4), M.MeanMetric()
for _ in range(STEPS):
    scores = model(x)
    loss = nn.functional.cross_entropy(scores, y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    accuracy.update(scores, y)
    mean.update(loss.detach())
    report(loss)
report([accuracy.compute().item(), mean.compute().item()], "running")

kinds = M.F1Score, M.AUROC, M.AveragePrecision, M.ConfusionMatrix, M.CohenKappa, M.CalibrationError
collection = M.MetricCollection([kind(task="multiclass", num_classes=4) for kind in kinds])
for name, value in collection(torch.randn(128, 4).softmax(1), y).items():
    report(value, name)
a, b = torch.rand(2, 2, 1, 24, 24)
for kind in M.R2Score, M.PearsonCorrCoef, M.SpearmanCorrCoef, M.KendallRankCorrCoef:
    report(kind()(a.flatten(), b.flatten()), kind.__name__)
report(M.image.StructuralSimilarityIndexMeasure(data_range=1)(a, (a + b) / 2), "ssim")
report(M.audio.SignalDistortionRatio(filter_length=16)(a.flatten(1), b.flatten(1)), "sdr")
report(M.text.BLEUScore(2)(["a cat sat down"], [["a cat sat up"]]), "bleu")
