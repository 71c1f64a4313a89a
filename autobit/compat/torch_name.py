"""Making `import torch` give autobit."""

from __future__ import annotations

import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

from autobit import version
from autobit.compat.disguise import disguise, is_public
from autobit.compat.finder import FINDER, path_of
from autobit.core.loading import load_module
from autobit.ops.random.generator import follow_pytorch

_STAND_IN = os.path.join(os.path.dirname(__file__), "stand_in")
_VERSION = version.Version(f"{version.TORCH_RELEASE}+autobit.{version.RELEASE}")
# Libraries that reach into PyTorch's memory, and the module that adapts each once it is imported.
_ADAPTERS = dict.fromkeys(("safetensors", "safetensors.torch"), "autobit.compat.safetensors")


def _adapt(library: ModuleType) -> None:
    if library.__name__ in _ADAPTERS:
        load_module(_ADAPTERS[library.__name__]).adapt(library)


def _module_for(name: str) -> ModuleType | None:
    parent, _, child = name.rpartition(".")
    if not parent:
        return None
    package = load_module(parent)
    own = f"{package.__spec__.name}.{child}"  # type: ignore[union-attr]
    if is_public(path_of(own)) and importlib.util.find_spec(own):
        return load_module(own)
    if is_public(name.removeprefix("torch.")) and isinstance(
        found := getattr(package, child, None), ModuleType
    ):
        return found
    raise ModuleNotFoundError(
        f"No module named {name!r}: autobit stands in for PyTorch here, and lacks it", name=name
    )


def _distributions(context: Any) -> list[Any]:
    """Libraries ask `importlib.metadata` whether PyTorch is installed, and which release."""
    if context.name is not None and context.name.lower() != "torch":
        return []
    files = {"METADATA": f"Name: torch\nVersion: {_VERSION}\n", "top_level.txt": "torch\n"}
    members = {
        "read_text": lambda self, filename: files.get(filename),
        "locate_file": lambda self, path: load_module("pathlib").Path(_STAND_IN, path),
    }
    return [type("StandIn", (load_module("importlib.metadata").Distribution,), members)()]


def install_as_torch() -> None:
    """From now on `torch` and its submodules are autobit's, here and in `multiprocessing` workers.

    Call it before anything imports PyTorch. Modules, classes and dtypes then go by PyTorch's names,
    `__version__` gives the release whose API autobit follows, and a seed gives PyTorch's numbers.
    """
    autobit = sys.modules["autobit"]
    if sys.modules.get("torch") is autobit:
        return
    if sys.modules.get("torch") is not None:
        raise RuntimeError(
            "install_as_torch: PyTorch is already imported, and its tensors do not mix with "
            "autobit's; restart the interpreter and call this first"
        )
    FINDER.resolvers["torch"] = _module_for
    FINDER.finishers["autobit"].append(disguise)
    FINDER.finishers["safetensors"] = [_adapt]
    FINDER.distributions.append(_distributions)
    # In the order in which they were finished, so a file comes before the package that exports it.
    for name, module in [("autobit", autobit), *sys.modules.items()]:
        if name.partition(".")[0] in FINDER.finishers and module is not None:
            (disguise if name.startswith("autobit") else _adapt)(module)
    # Libraries reach this and its parents as attributes, without importing them.
    load_module("autobit.nn.modules.utils")
    # A spawned worker inherits no hook, but it does inherit `sys.path`.
    if _STAND_IN not in sys.path:
        sys.path.insert(0, _STAND_IN)
    for module in autobit, version:
        vars(module)["__version__"] = _VERSION
    follow_pytorch()
