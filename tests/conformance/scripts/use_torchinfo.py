"""Summaries of models: each layer's shape and parameters, and the totals of work and memory."""

import torch
from harness import report, train
from torch import nn
from torchinfo import summary

x, y = torch.randn(8, 1, 8, 8), torch.randint(3, (8,))
features = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2))
model = nn.Sequential(features, nn.Flatten(), nn.LazyLinear(3))
summary(model, input_data=x)
train(torch.optim.SGD(model.parameters(), 0.02), lambda: nn.functional.cross_entropy(model(x), y))

features[0].requires_grad_(False)
models = {
    "convolutional": (model, (2, 1, 8, 8)),
    "recurrent": (nn.LSTM(4, 6, 2, bidirectional=True), (5, 2, 4)),
    "attention": (nn.TransformerEncoderLayer(8, 2, 16), (5, 2, 8)),
    "normalized": (nn.utils.parametrizations.weight_norm(nn.Conv1d(2, 3, 3)), (1, 2, 7)),
}
columns = "input_size", "output_size", "num_params", "kernel_size", "mult_adds", "trainable"
for series, (model, size) in models.items():
    found = summary(model, size, col_names=columns, verbose=0)
    report([found.total_params, found.trainable_params, found.total_mult_adds], series)
    report([found.total_param_bytes, found.total_output_bytes], f"{series}, bytes")
    report(list(str(found).split("Input size")[0].encode()), f"{series}, table")
