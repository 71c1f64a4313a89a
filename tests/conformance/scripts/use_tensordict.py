"""Batches of named tensors: modules over them, functional calls, and files."""

import torch
from harness import report, train
from tensordict import TensorDict, lazy_stack, nn as tnn, tensorclass
from torch import nn

x = torch.randn(16, 4)
batch = TensorDict({"x": x, "next": {"y": x[:, :2].sin()}}, [16])
network = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 4))
policy = tnn.ProbabilisticTensorDictSequential(
    tnn.TensorDictModule(network, ["x"], ["hidden"]),
    tnn.TensorDictModule(tnn.NormalParamExtractor(), ["hidden"], ["loc", "scale"]),
    tnn.ProbabilisticTensorDictModule(
        ["loc", "scale"], ["action"], distribution_class=torch.distributions.Normal
    ),
)
optimizer = torch.optim.Adam(policy.parameters(), 3e-3)
train(optimizer, lambda: -policy.get_dist(batch.copy()).log_prob(batch["next", "y"]).mean())

joined = torch.cat([batch[:4], batch[x[:, 0] > 0][:2]]).reshape(2, 3).permute(1, 0)
report((torch.stack([joined, joined * 2]) + 1).sum(0)["next", "y"], "reshaped")
report(lazy_stack(batch.unbind(0)[:3])["x"], "stacked")
batch.memmap("mapped")
report(TensorDict.load_memmap("mapped")[2:5]["x"], "mapped")
report(batch.consolidate().to(torch.float64).flatten_keys()["next.y"], "consolidated")
weights = TensorDict.from_module(network)
with (weights.data * 0.5).to_module(network):
    report(network(x), "halved")


@tensorclass
class Pair:
    first: torch.Tensor
    second: torch.Tensor


report(Pair(x, -x, batch_size=[16])[::4].apply(torch.exp).second, "class")
