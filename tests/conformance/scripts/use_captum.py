"""Attributions of a trained classifier: by gradients, hooks, perturbations and surrogates."""

import torch
from captum import attr, metrics, robust
from harness import report, train
from torch import nn

x = torch.randn(16, 1, 6, 6)
y = (x.mean((1, 2, 3)) > 0).long()
model = nn.Sequential(
    nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16, 2)
)
train(torch.optim.SGD(model.parameters(), 0.05), lambda: nn.functional.cross_entropy(model(x), y))

model.eval()
inputs, baselines = x[:2].clone().requires_grad_(), 0.1 * x[2:6]
methods = [
    (attr.Saliency(model), {}),
    (attr.IntegratedGradients(model), {"n_steps": 8}),
    (attr.DeepLift(model), {}),
    (attr.DeepLiftShap(model), {"baselines": baselines}),
    (attr.GradientShap(model), {"baselines": baselines}),
    (attr.GuidedBackprop(model), {}),
    (attr.GuidedGradCam(model, model[0]), {}),
    (attr.NoiseTunnel(attr.InputXGradient(model)), {"nt_samples": 3}),
    (attr.Occlusion(model), {"sliding_window_shapes": (1, 3, 3)}),
    (attr.FeaturePermutation(model), {}),
    (attr.ShapleyValueSampling(model), {"n_samples": 2}),
    (attr.KernelShap(model), {"feature_mask": torch.arange(6).expand(1, 1, 6, 6)}),
    (attr.LayerConductance(model, model[0]), {"n_steps": 8}),
    (attr.LayerIntegratedGradients(model, model[1]), {"n_steps": 8}),
]
for method, options in methods:
    report(method.attribute(inputs, target=1, **options), type(method).__name__)
report(attr.NeuronGradient(model, model[0]).attribute(inputs, (0, 1, 1)), "neuron")
report(metrics.sensitivity_max(attr.Saliency(model).attribute, inputs, target=1), "sensitivity")
report(robust.PGD(model).perturb(inputs, 0.1, 0.02, 3, y[:2]), "perturbed")
dense = nn.Sequential(nn.Linear(6, 5), nn.ReLU(), nn.Linear(5, 2))
report(attr.LRP(dense).attribute(x[0, 0], target=0), "relevance")
