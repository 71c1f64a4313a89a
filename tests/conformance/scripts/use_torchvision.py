"""Models and both sets of transforms. Its C++ ops cannot load here, and must say so."""

import harness
import numpy as np
import torch
import torchvision
from harness import report, train
from PIL import Image
from torch.nn import functional as F
from torchvision import models, transforms, tv_tensors
from torchvision.transforms import v2

images, labels = torch.randn(16, 3, 32, 32), torch.randint(10, (16,))


def fit(model, series, lr, steps=None):
    optimizer = torch.optim.SGD(model.parameters(), lr, momentum=0.9)
    train(optimizer, lambda: F.cross_entropy(model(images), labels), series, steps)


fit(models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1], num_classes=10), "loss", 1e-4)
fit(models.VisionTransformer(32, 8, 2, 4, 48, 96, num_classes=10), "transformer", 0.01)
fit(models.mobilenet_v3_small(num_classes=10), "mobilenet", 1e-5, 2)

picture = Image.fromarray(np.random.randint(0, 256, (40, 48, 3), "uint8"))
for T in transforms, v2:
    on_pictures = [T.RandomResizedCrop(24), T.RandomHorizontalFlip(), T.ColorJitter(0.3, 0.3, 0.3)]
    on_tensors = [T.RandomRotation(20), T.GaussianBlur(3), T.Resize(8), T.RandomErasing(1)]
    steps = [*on_pictures, T.ToTensor(), *on_tensors, T.Normalize([0.5] * 3, [0.2] * 3)]
    report(T.Compose(steps)(picture), T.__name__)

image = tv_tensors.Image(picture)
boxes = tv_tensors.BoundingBoxes([[2, 4, 20, 30]], format="XYXY", canvas_size=(40, 48))
steps = [v2.RandomHorizontalFlip(1), v2.ToDtype(torch.float32, scale=True), v2.Resize((10, 12))]
image, boxes = v2.Compose(steps)(image, boxes)
assert type(image) is tv_tensors.Image and type(boxes) is tv_tensors.BoundingBoxes
report(image, "image")
report(torchvision.ops.box_area(boxes), "boxes")
report(torchvision.utils.make_grid(images[:2, :, :4, :4], normalize=True), "grid")

if "autobit" in harness.torch.__version__:
    try:
        torchvision.ops.nms(boxes.float(), torch.ones(1), 0.5)
    except RuntimeError as error:
        assert "C++ ops" in str(error)
    else:
        raise AssertionError("nms ran")
