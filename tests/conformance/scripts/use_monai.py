"""Segmenting volumes that carry their geometry, through random and invertible transforms."""

import torch
from harness import STEPS, report
from monai import data, inferers, losses, metrics, networks, transforms, utils

utils.set_determinism(0)
keys = ["image", "label"]
affine = torch.diag(torch.tensor([-1.5, 1.0, 1.0, 1.0]))
volumes = [data.MetaTensor(torch.randn(1, 8, 12, 12), affine) for _ in range(2)]
cases = [{"image": x, "label": (x > 0.3).float()} for x in volumes]
prepare = transforms.Compose(
    [
        transforms.Orientationd(keys, "RAS"),
        transforms.Spacingd(keys, (1.0, 1.0, 1.0), mode=("bilinear", "nearest")),
        transforms.NormalizeIntensityd("image"),
    ]
)
augment = [
    transforms.RandSpatialCropd(keys, (8, 8, 8)),
    transforms.RandFlipd(keys, 0.5),
    transforms.RandRotate90d(keys, 0.5),
    transforms.RandGaussianNoised("image", 0.5),
]
dataset = data.CacheDataset(cases, transforms.Compose([prepare, *augment]), progress=False)
loader = data.DataLoader(dataset, batch_size=2, shuffle=True)
model = networks.nets.UNet(3, 1, 2, (4, 8), (2,), num_res_units=1)
objective = losses.DiceCELoss(to_onehot_y=True, softmax=True)
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
for _ in range(STEPS):
    for batch in loader:
        optimizer.zero_grad()
        loss = objective(model(batch["image"]), batch["label"])
        loss.backward()
        optimizer.step()
        report(loss)

case = prepare(cases[0])
with torch.no_grad():
    report(model.eval()(batch["image"]).affine, "affine")
    scores = inferers.sliding_window_inference(case["image"][None], 8, 2, model, mode="gaussian")
report(scores[0, :, 0], "scores")
mask = transforms.AsDiscrete(argmax=True)(data.decollate_batch(scores)[0])
for metric in metrics.DiceMetric(), metrics.HausdorffDistanceMetric(include_background=True):
    report(metric(mask[None], case["label"][None]), "metrics")
report(prepare.inverse(case)["image"][0, 2], "inverted")
for name, argument in ("GaussianSmooth", 1.0), ("Rotate", (0.3, 0, 0)), ("Zoom", 1.2):
    changed = getattr(transforms, name)(argument)(volumes[0])
    report(torch.cat([changed[0, 3].flatten(), changed.affine.float().flatten()]), name)
