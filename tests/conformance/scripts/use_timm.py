"""A vision transformer and convolutional networks, timm's optimizers, and published weights."""

import timm
import timm.optim
import torch
from harness import report, train
from timm.loss import LabelSmoothingCrossEntropy

images, labels = torch.randn(16, 3, 32, 32), torch.randint(10, (16,))
criterion = LabelSmoothingCrossEntropy()


def fit(name, series, optimizer, lr, steps=None, **options):
    model = timm.create_model(name, num_classes=10, **options)
    chosen = timm.optim.create_optimizer_v2(model, optimizer, lr=lr, weight_decay=0.01)
    train(chosen, lambda: criterion(model(images), labels), series, steps)


small = {"img_size": 32, "patch_size": 8, "embed_dim": 48, "depth": 2, "drop_path_rate": 0.1}
fit("vit_tiny_patch16_224", "loss", "adamw", 1e-3, **small)
fit("resnet10t", "resnet", "sgd", 1e-4, 3)
fit("convnext_atto", "convnext", "lamb", 1e-4, 3)
fit("test_efficientnet", "efficientnet", "rmsproptf", 1e-4, 3)
report(timm.create_model("resnet18.a1_in1k", pretrained=True).eval()(images)[0], "published")
