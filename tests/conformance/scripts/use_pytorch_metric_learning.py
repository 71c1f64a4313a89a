"""Embeddings by mined triplets and by other losses; a sampler, and retrieval accuracy."""

import torch
from harness import report, train
from pytorch_metric_learning import distances, losses, miners, samplers
from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator
from pytorch_metric_learning.utils.inference import CustomKNN
from torch import nn

labels = torch.arange(16) % 4
x = torch.randn(4, 6)[labels] + 1.5 * torch.randn(16, 6)


def fit(criterion, series, miner=lambda *_: None):
    model = nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 5))

    def loss():
        embeddings = model(x)
        return criterion(embeddings, labels, miner(embeddings, labels))

    train(torch.optim.Adam([*model.parameters(), *criterion.parameters()], 0.002), loss, series)
    return model


model = fit(losses.TripletMarginLoss(0.2), "loss", miners.TripletMarginMiner(0.2))
fit(losses.MultiSimilarityLoss(), "similarity", miners.MultiSimilarityMiner())
fit(losses.ContrastiveLoss(), "contrastive", miners.BatchHardMiner())
fit(losses.MarginLoss(learn_beta=True), "margin", miners.DistanceWeightedMiner())
fit(losses.CrossBatchMemory(losses.NTXentLoss(), 5, memory_size=32), "memory")
for name in "SupConLoss", "CircleLoss", "FastAPLoss", "HistogramLoss", "NPairsLoss":
    fit(getattr(losses, name)(), name)
for name in "ArcFaceLoss", "ProxyAnchorLoss", "SoftTripleLoss", "SphereFaceLoss":
    fit(getattr(losses, name)(num_classes=4, embedding_size=5), name)

report(list(samplers.MPerClassSampler(labels, 2, length_before_new_iter=8)), "sampler")
nearest = CustomKNN(distances.CosineSimilarity())
calculator = AccuracyCalculator(exclude=("AMI", "NMI"), knn_func=nearest)
report(list(calculator.get_accuracy(model(x).detach(), labels).values()), "accuracy")
