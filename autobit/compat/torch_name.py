"""Making `import torch` give autobit."""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from autobit import version
from autobit.compat.aliases import AliasFinder
from autobit.core.loading import load_module

_STAND_IN = os.path.join(os.path.dirname(__file__), "stand_in")
# Folders that autobit divides into other files than PyTorch, and who exports their classes.
_EXPORTERS = {
    "torch.distributions": "autobit.distributions",
    "torch.nn.modules": "autobit.nn",
    "torch.optim": "autobit.optim",
    "torch.utils.data": "autobit.utils.data",
}
# Libraries that reach into PyTorch's memory, and the module that adapts each once it is imported.
_ADAPTERS = dict.fromkeys(("safetensors", "safetensors.torch"), "autobit.compat.safetensors")


def _adapt(library: ModuleType) -> None:
    load_module(_ADAPTERS[library.__name__]).adapt(library)


class _AdaptingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _adapt(module)


def _lend_names(package: ModuleType, module: ModuleType) -> None:
    """Let a module answer for the classes of `package` that it does not define."""

    def borrowed(name: str) -> type:
        if isinstance(found := vars(package).get(name), type):
            return found
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module).setdefault("__getattr__", borrowed)


def _submodule(parent: ModuleType, child: str) -> ModuleType | None:
    found = getattr(parent, child, None)
    own_name = f"{parent.__name__}.{child}"
    if found is None and hasattr(parent, "__path__") and importlib.util.find_spec(own_name):
        return load_module(own_name)
    return found if isinstance(found, ModuleType) else None


def _home_of_class(package: ModuleType, file: str) -> ModuleType | None:
    """The module that defines the class after which PyTorch has named a file."""
    for name, cls in vars(package).items():
        if isinstance(cls, type) and name.lower() == file.replace("_", ""):
            return sys.modules[cls.__module__]
    return None


class _TorchFinder(AliasFinder):
    def resolve(self, name: str) -> ModuleType | None:
        if not name.startswith("torch."):
            return None
        parent, _, child = name.rpartition(".")
        module = _submodule(load_module(parent), child)
        if exporter := _EXPORTERS.get(parent) or _EXPORTERS.get(name):
            package = load_module(exporter)
            module = module or _home_of_class(package, child)
            if module is not None:
                _lend_names(package, module)
        if module is None:
            raise ModuleNotFoundError(
                f"No module named {name!r}: autobit stands in for PyTorch here, and lacks it",
                name=name,
            )
        return module

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _ADAPTERS:
            return super().find_spec(name)
        spec = PathFinder.find_spec(name, path)  # type: ignore[arg-type]
        if spec and spec.origin:
            spec.loader = _AdaptingLoader(name, spec.origin)
        return spec


def install_as_torch() -> None:
    """From now on `torch` and its submodules are autobit's, here and in `multiprocessing` workers.

    Call it before anything imports PyTorch. `__version__` then gives the PyTorch release whose API
    autobit follows, since that is what scripts test.
    """
    autobit = sys.modules["autobit"]
    if sys.modules.get("torch") is autobit:
        return
    if sys.modules.get("torch") is not None:
        raise RuntimeError(
            "install_as_torch: PyTorch is already imported, and its tensors do not mix with "
            "autobit's; restart the interpreter and call this first"
        )
    sys.modules["torch"] = autobit
    sys.meta_path.insert(0, _TorchFinder())
    # Libraries reach this and its parents as attributes, without importing them.
    load_module("torch.nn.modules.utils")
    # A spawned worker inherits no hook, but it does inherit `sys.path`.
    if _STAND_IN not in sys.path:
        sys.path.insert(0, _STAND_IN)
    followed = version.Version(f"{version.TORCH_RELEASE}+autobit.{version.RELEASE}")
    for module in autobit, version:
        vars(module)["__version__"] = followed
    for name in _ADAPTERS.keys() & sys.modules.keys():
        _adapt(sys.modules[name])
