"""Complex-valued networks: a convolutional autoencoder, a transformer, and the activations."""

import torch
import torchcvnn.nn as cnn
from harness import report, train
from torch import nn
from torchcvnn.nn.modules.loss import ComplexMSELoss

complex64 = {"dtype": torch.complex64}
images = torch.randn(4, 1, 8, 8, **complex64)
model = nn.Sequential(
    nn.Conv2d(1, 4, 3, padding=1, bias=False, **complex64),
    cnn.BatchNorm2d(4),
    cnn.Cardioid(),
    cnn.AvgPool2d(2, 2),
    cnn.ConvTranspose2d(4, 2, 2, stride=2),
    cnn.modReLU(),
    nn.Conv2d(2, 1, 1, **complex64),
)
cnn.init.complex_kaiming_normal_(model[0].weight)
error = ComplexMSELoss()
train(torch.optim.Adam(model.parameters(), 2e-3), lambda: error(model(images), images))
report(model.eval()(images), "evaluated")

tokens = images[:, 0]
transformer = cnn.Transformer(8, 2, 1, 1, 16, dropout=0.1, batch_first=True)
optimizer = torch.optim.AdamW(transformer.parameters(), 1e-3)
train(optimizer, lambda: error(transformer(tokens, tokens), tokens), "transformer", 4)

layers = [cnn.CReLU(), cnn.CPReLU(), cnn.CGELU(), cnn.zReLU(), cnn.zLeakyReLU(), cnn.Mod()]
layers += [cnn.MaxPool2d(2), cnn.Upsample(scale_factor=2, mode="bilinear"), cnn.RMSNorm(8)]
for layer in [*layers, cnn.Dropout2d(0.3)]:
    report(layer(images), type(layer).__name__)
