"""The import hook: second names for modules, placeholders, and last touches to a real module.

`import` gives the same object under each name, never a second copy.
"""

from __future__ import annotations

import _imp
import functools
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from autobit.compat.absent import NAMES
from autobit.compat.aliases import SUBMODULES, UTILS
from autobit.core.loading import collector_paused, load_module
from autobit.core.moved import MOVED

_PARENTS = {path.rpartition(".")[0] for path in NAMES}
# Libraries take a class from any file of PyTorch's that happens to import it. So each file in
# these folders answers for the classes of its package.
_PACKAGE_OF = {"distributions": "distributions", "nn.modules": "nn", "optim": "optim"}


def path_of(own: str) -> str:
    """Where users find a module of ours, below the package."""
    path = own.removeprefix("autobit").removeprefix(".")
    inner = path.removeprefix("compat.")
    if inner != path and inner in UTILS:
        return f"utils.{inner}"
    return inner if inner.partition(".")[0] in SUBMODULES else path


def add_placeholders(module: ModuleType) -> None:
    path = path_of(module.__spec__.name)  # type: ignore[union-attr]
    if path not in NAMES and path not in _PARENTS:
        return
    own = vars(module).get("__getattr__")

    def look_up(name: str) -> Any:
        try:
            if own is not None:
                return own(name)
        except AttributeError:
            if f"{path}.{name}" not in NAMES and name not in NAMES.get(path, ""):
                raise
        return load_module("autobit.compat.placeholders").look_up(module, path, name)

    vars(module)["__getattr__"] = look_up
    vars(module).setdefault("__path__", [])  # or nothing could be imported from below it


def add_sibling_classes(module: ModuleType) -> None:
    path = path_of(module.__spec__.name)  # type: ignore[union-attr]
    if (package := _PACKAGE_OF.get(path.rpartition(".")[0])) is None:
        return

    def look_up(name: str) -> type:
        found = name[:1].isupper() and vars(sys.modules[f"autobit.{package}"]).get(name)
        if not isinstance(found, type):
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return found

    vars(module).setdefault("__getattr__", look_up)


class _FinishingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with collector_paused():
            super().exec_module(module)
        FINDER.finish(module)


class Finder:
    """`install_as_torch` adds to its three tables."""

    def __init__(self) -> None:
        # By a name's first part: the module that it stands for, or None for the usual search.
        self.resolvers: dict[str, Callable[[str], ModuleType | None]] = {"autobit": self._own}
        # By the same: what is done to a module that has just been run.
        self.finishers: dict[str, list[Callable[[ModuleType], None]]] = {
            "autobit": [add_sibling_classes, add_placeholders]
        }
        self.distributions: list[Callable[[Any], list[Any]]] = []

    def finish(self, module: ModuleType) -> None:
        for finish in self.finishers[module.__spec__.name.partition(".")[0]]:  # type: ignore[union-attr]
            finish(module)

    def _own(self, name: str) -> ModuleType | None:
        path = name.removeprefix("autobit.")
        if path_of(in_compat := f"autobit.compat.{path.removeprefix('utils.')}") == path:
            return load_module(in_compat)
        # Where a package has taken the name, that answers for the module.
        is_moved = name in MOVED and not MOVED[name].startswith(f"{name}.")
        return load_module(MOVED[name]) if is_moved else None

    def _resolved(self, name: str, package: str) -> ModuleType | None:
        # Python asks under its one big import lock, which every other import needs. Holding it
        # while we wait for a module that another thread is loading would stop both for ever.
        try:
            _imp.release_lock()
        except RuntimeError:  # someone else asks
            return self.resolvers[package](name)
        try:
            return self.resolvers[package](name)
        finally:
            _imp.acquire_lock()

    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        """The import system's question to a finder."""
        package = name.partition(".")[0]
        if package in self.resolvers and (module := self._resolved(name, package)) is not None:
            # If loading it has entered this name, Python would run the real module once more.
            sys.modules.pop(name, None)
            return ModuleSpec(name, self, loader_state=module)  # type: ignore[arg-type]
        if package not in self.finishers:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None and package == "autobit" and path_of(name) in NAMES:
            return ModuleSpec(name, _BlankLoader(), is_package=True)  # type: ignore[arg-type]
        if spec is not None and type(spec.loader) is SourceFileLoader:
            spec.loader = _FinishingLoader(name, spec.loader.path)
        return spec

    def find_distributions(self, context: Any) -> list[Any]:
        """The question of `importlib.metadata`."""
        return [found for find in self.distributions for found in find(context)]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        """A blank module: the import system would overwrite the real one's `__spec__`."""
        blank = ModuleType(spec.name)
        # Another thread may pick it up before the swap.
        vars(blank)["__getattr__"] = functools.partial(getattr, spec.loader_state)
        return blank

    def exec_module(self, blank: ModuleType) -> None:
        """Swap the blank for the real module; `import` returns what is in `sys.modules`."""
        sys.modules[blank.__name__] = blank.__spec__.loader_state  # type: ignore[union-attr]


class _BlankLoader:
    """For a module that has only placeholders."""

    def create_module(self, spec: ModuleSpec) -> None:
        """The usual one will do."""

    def exec_module(self, module: ModuleType) -> None:
        FINDER.finish(module)


FINDER = Finder()
sys.meta_path.insert(0, FINDER)
