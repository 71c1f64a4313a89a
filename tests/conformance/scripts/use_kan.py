"""A Kolmogorov-Arnold network: training, an adapted grid, pruning, and a symbolic edge."""

import torch
from harness import report, train
from kan import KAN, create_dataset

data = create_dataset(lambda x: torch.sin(3 * x[:, :1]) + x[:, 1:] ** 2, train_num=96, test_num=8)
x, y = data["train_input"], data["train_label"]
model = KAN(width=[2, 3, 1], grid=3, k=3, seed=0)
train(torch.optim.Adam(model.parameters(), 0.01), lambda: (model(x) - y).square().mean())

# No `refine`: its fits are singular, and PyTorch's lstsq finds rank 0 for one of rank 7.
report(model.fit(data, opt="Adam", lr=0.01, steps=4, lamb=0.01, grid_update_num=2)["reg"], "Adam")
model(x)
model = model.prune()
model(x)
report(model.fix_symbolic(0, 1, 0, "x^2", verbose=False), "symbolic")
model = KAN.loadckpt("model/0.1")
report(model(data["test_input"]), "loaded")
