"""Giving public modules, classes and functions PyTorch's names, for code that looks at them."""

from __future__ import annotations

import contextlib
import sys
from types import FunctionType, ModuleType
from typing import Any

from autobit.compat.absent import NAMES
from autobit.compat.aliases import SUBMODULES
from autobit.compat.finder import path_of
from autobit.core.borrowed_names import Borrowed

_PACKAGES = (
    "autograd compiler distributed distributions fft func library linalg nn optim profiler "
    "serialization signal sparse special testing utils version"
)
# What PyTorch has as one file.
_FLAT = (
    *(
        "autograd.anomaly.",
        "autograd.gradcheck.",
        "compiler.",
        "distributions.constraints.",
        "distributions.transforms.",
        "func.",
        "library.",
        "linalg.",
    ),
    *("nn.functional.", "optim.lr_scheduler.", "serialization.", "sparse.", "special."),
    *("testing.checks", "testing.registry", "utils._pytree."),
)
# PyTorch's file for a class, or for all those of a file of ours.
_FILE_OF = {
    name: file
    for file, names in {
        "autograd.anomaly_mode": "autograd.anomaly",
        "nn.modules.activation": "nn.modules.attention nn.modules.rectifiers",
        "nn.modules.batchnorm": "LazyBatchNorm1d LazyBatchNorm2d LazyBatchNorm3d",
        "nn.modules.channelshuffle": "ChannelShuffle",
        "nn.modules.container": "nn.modules.parameter_container",
        "nn.modules.conv": """
            LazyConv1d LazyConv2d LazyConv3d LazyConvTranspose1d LazyConvTranspose2d
            LazyConvTranspose3d""",
        "nn.modules.fold": "Fold Unfold",
        "nn.modules.instancenorm": "LazyInstanceNorm1d LazyInstanceNorm2d LazyInstanceNorm3d",
        "nn.modules.linear": "LazyLinear",
        "nn.modules.loss": "LinearCrossEntropyLoss nn.modules.margin_losses",
        "nn.modules.pooling": "nn.modules.fractional_pooling",
        "nn.modules.pixelshuffle": "PixelShuffle PixelUnshuffle",
        "nn.modules.rnn": "nn.modules.rnn_cells",
        "nn.modules.transformer": "nn.modules.transformer_layers",
        "nn.utils.prune": "nn.utils.pruning_methods",
        "nn.utils.parametrize": "ParametrizationList",
        "optim._adafactor": "Adafactor",
        "optim._muon": "Muon",
        "optim.sparse_adam": "SparseAdam",
    }.items()
    for name in names.split()
}

# The classes that belong in each of PyTorch's files, by name.
_classes_of: dict[str, dict[str, type]] = {}


def is_public(path: str) -> bool:
    """For what follows the package's name in that of a module."""
    first = path.partition(".")[0]
    return first in NAMES or first in SUBMODULES or first in _PACKAGES.split()


def _torch_name(path: str) -> str:
    return f"torch.{path}".rstrip(".")


def _file_for(cls: type, path: str) -> str:
    name, kinds = cls.__name__, [base.__name__ for base in cls.__mro__[1:]]
    if name in _FILE_OF or path in _FILE_OF:
        return _FILE_OF.get(name) or _FILE_OF[path]
    if "Optimizer" in kinds:
        return f"optim.{name.lower()}"
    return path


def _is_exported(module: ModuleType, own: str, name: str, obj: Any) -> bool:
    if not isinstance(obj, (type, FunctionType)) or obj.__qualname__ != name:
        return False
    home = obj.__module__
    if isinstance(home, Borrowed) or home.partition(".")[0] != "autobit":
        return False
    is_listed = own == "autobit" and not name.startswith("_")
    return is_listed or f"{home}.".startswith(f"{own}.") or name in vars(module).get("__all__", ())


def _enter(path: str, module: ModuleType) -> None:
    """With a module in `sys.modules`, an import leaves a function of the same name in place."""
    sys.modules[_torch_name(path)] = module
    vars(module).update(_classes_of.get(path, {}))


def disguise(module: ModuleType) -> None:
    """Rename a module that has just been run, and what it exports, if it is public."""
    own = module.__spec__.name  # type: ignore[union-attr]
    if not is_public(path := path_of(own)) or path.startswith(_FLAT):
        return
    module.__name__ = Borrowed(_torch_name(path), own)
    _enter(path, module)
    for name, obj in list(vars(module).items()):
        if not _is_exported(module, own, name, obj):
            continue
        file = _file_for(obj, path) if isinstance(obj, type) else path
        if file != path:
            _classes_of.setdefault(file, {})[name] = obj
            _enter(file, sys.modules.get(_torch_name(file), module))
        with contextlib.suppress(TypeError):  # a class that is sealed
            obj.__module__ = Borrowed(_torch_name(file), obj.__module__)
    for file in _classes_of if path and "__path__" in vars(module) else ():
        parent, _, child = file.rpartition(".")
        if file.startswith(path) and (package := sys.modules.get(f"autobit.{parent}")):
            vars(package).setdefault(child, sys.modules[_torch_name(file)])
