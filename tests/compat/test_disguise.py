"""Under `autobit run`, what looks at names sees PyTorch's."""

import pickle
import subprocess
import sys

import pytest

import autobit as ab

NAMES = """
import importlib.metadata, importlib.util, inspect, sys, typing
import torch.distributions, torch.nn.functional as F
from torch import nn
from torch.autograd.gradcheck import gradcheck
from torch.nn.utils.clip_grad import clip_grad_norm_

def full(obj):
    return f"{obj.__module__}.{obj.__name__}"

x = torch.ones(2)
assert torch.distributions.kl.kl_divergence  # which a second run of the package would lose
assert (torch.__name__, nn.__name__, F.__name__) == ("torch", "torch.nn", "torch.nn.functional")
assert repr(type(x)) == "<class 'torch.Tensor'>"
assert f"{x.dtype} {x.shape} {x.layout}" == "torch.float32 torch.Size([2]) torch.strided"
for obj, name in {
    nn.Parameter: "nn.parameter.Parameter",
    nn.Module: "nn.modules.module.Module",
    nn.ReLU: "nn.modules.activation.ReLU",
    nn.Unfold: "nn.modules.fold.Unfold",
    torch.optim.AdamW: "optim.adamw.AdamW",
    torch.optim.lr_scheduler.StepLR: "optim.lr_scheduler.StepLR",
    torch.distributions.LogNormal: "distributions.log_normal.LogNormal",
    torch.utils.data.DataLoader: "utils.data.dataloader.DataLoader",
    F.mse_loss: "nn.functional.mse_loss",
}.items():
    assert full(obj) == f"torch.{name}"
    assert vars(sys.modules[obj.__module__])[obj.__name__] is obj is eval(f"torch.{name}")
    typing.get_type_hints(obj) if obj is nn.Module else inspect.signature(obj)
assert torch.autograd.gradcheck is gradcheck and callable(torch.tensor)
assert not hasattr(torch.ops, "__path__") and torch.ops.aten.add(x, x).tolist() == [2, 2]
assert importlib.metadata.version("torch") == torch.__version__
assert importlib.util.find_spec("torch") and importlib.util.find_spec("torch.fx")
import functorch
assert functorch.grad(torch.sum)(x).tolist() == [1, 1] and not hasattr(functorch, "dim")

import pickle
model = nn.Sequential(nn.Linear(2, 1), nn.ReLU(), nn.TransformerEncoderLayer(1, 1, 1))
kept = model, torch.optim.AdamW(model.parameters()), x.dtype, x.shape, torch.sin
torch.save(kept[:4], "kept.pt")
assert type(torch.load("kept.pt", weights_only=False)[0][1]) is nn.ReLU
pickle.dump(kept, open("kept.pickle", "wb"))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    (folder / "script.py").write_text(NAMES)
    subprocess.run([sys.executable, "-m", "autobit", "run", "script.py"], cwd=folder, check=True)
    return folder


def test_what_it_saves_opens_under_autobits_own_name(folder):
    pickled = pickle.loads((folder / "kept.pickle").read_bytes())
    for model, optimizer, *rest in pickled[:4], ab.load(folder / "kept.pt", weights_only=False):
        assert type(model[1]) is ab.nn.ReLU and type(optimizer) is ab.optim.AdamW
        assert rest == [ab.float32, (2,)]
    assert pickled[4] is ab.sin and "torch" not in sys.modules


def test_a_plain_import_keeps_its_own_names():
    assert (ab.__name__, ab.Tensor.__module__, str(ab.int8)) == ("autobit",) * 2 + ("autobit.int8",)


def test_what_was_loaded_before_the_install_is_renamed_too():
    program = """
import autobit, autobit.optim
layer = autobit.nn.PReLU()
autobit.install_as_torch()
from torch.nn.modules.activation import PReLU
assert type(layer) is PReLU and PReLU.__module__ == "torch.nn.modules.activation"
"""
    subprocess.run([sys.executable, "-c", program], check=True)
