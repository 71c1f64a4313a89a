"""Segmentation networks on small encoders, with the library's losses and metrics."""

import segmentation_models_pytorch as smp
import torch
from harness import report, train

x = torch.nn.functional.interpolate(torch.randn(2, 3, 4, 4), size=32, mode="bilinear")
y = x.argmax(1)
small = {"encoder_weights": None, "classes": 3}
model = smp.Unet("resnet18", encoder_depth=2, decoder_channels=(8, 8), **small)
dice, focal = smp.losses.DiceLoss("multiclass"), smp.losses.FocalLoss("multiclass")
train(torch.optim.SGD(model.parameters(), 0.01), lambda: dice(z := model(x), y) + focal(z, y))

model.save_pretrained("model")
scores = smp.from_pretrained("model").predict(x)
for name in "Jaccard", "Tversky", "Lovasz":
    report(getattr(smp.losses, f"{name}Loss")("multiclass")(scores, y), name)
report(smp.losses.SoftCrossEntropyLoss(smooth_factor=0.1)(scores, y), "soft")
counts = smp.metrics.get_stats(scores.argmax(1), y, "multiclass", num_classes=3)
report(smp.metrics.iou_score(*counts, reduction="macro"), "overlap")
for name, encoder in {
    "FPN": "mobilenet_v2",
    "DeepLabV3Plus": "tu-mobilenetv3_small_050",
    "PSPNet": "efficientnet-b0",
    "Linknet": "timm-tf_efficientnet_lite0",
    "Segformer": "mit_b0",
}.items():
    report(smp.create_model(name, encoder, **small).predict(x)[0, :, ::8, ::8], name)
