"""Modules that hold other modules, in order or by name."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

# So that `ParameterList` and `ParameterDict` are found here too, where PyTorch has them.
from autobit.nn.modules import __getattr__ as __getattr__
from autobit.nn.modules.module import Module

__all__ = ["Container", "ModuleDict", "ModuleList", "Sequential"]


def position_in(container: Any, index: int) -> int:
    """`index` counted from the front."""
    length = len(container)
    if not -length <= operator.index(index) < length:
        raise IndexError(
            f"{type(container).__name__}: index {index} is out of range for {length} entries"
        )
    return operator.index(index) % length


def pairs_of(op: str, entries: Any) -> list[tuple[str, Any]]:
    """The (key, value) pairs of a mapping, or of an iterable of pairs."""
    if hasattr(entries, "items"):
        return list(entries.items())
    pairs = [tuple(pair) for pair in entries]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"{op}: an entry is not of length 2; pass (key, value) pairs, or a dict")
    return pairs


class Container(Module):
    """A plain `Module` with these submodules, as the oldest programs built one."""

    def __init__(self, **kwargs: Module) -> None:
        super().__init__()
        for name, module in kwargs.items():
            self.add_module(name, module)


class _OrderedModules(Module):
    """A list of submodules. Inserting or deleting names them all by their positions."""

    def _renumber(self, modules: list[Any]) -> None:
        self._modules = {str(n): module for n, module in enumerate(modules)}

    def _sliced(self, entries: list[tuple[str, Module]]) -> Self:
        raise NotImplementedError

    def _get_item_by_idx(self, iterator: Iterable[Any], idx: int) -> Any:
        return list(iterator)[position_in(self, idx)]

    def _get_abs_string_index(self, idx: int) -> str:
        return self._get_item_by_idx(self._modules, idx)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._modules.values())

    def __getitem__(self, idx: int | slice) -> Any:
        if isinstance(idx, slice):
            return self._sliced(list(self._modules.items())[idx])
        return list(self._modules.values())[position_in(self, idx)]

    def __setitem__(self, idx: int, module: Module) -> None:
        self.add_module(self._get_abs_string_index(idx), module)

    def __delitem__(self, idx: int | slice) -> None:
        modules = list(self._modules.values())
        del modules[idx if isinstance(idx, slice) else position_in(self, idx)]
        self._renumber(modules)

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        # A slice keeps its names, so the next number may be taken.
        names = map(str, itertools.count(len(self)))
        self.add_module(next(name for name in names if name not in self._modules), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end."""
        for module in list(modules):
            self.append(module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before the one at `index`."""
        position = index if index == len(self) else position_in(self, index)
        *modules, last = self.append(module)._modules.values()
        self._renumber([*modules[:position], last, *modules[position:]])
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove and return the module at a position."""
        module = self[key]
        del self[key]
        return module


class Sequential(_OrderedModules):
    """Calls its modules one after another. Pass them in order, or as one dict to name them."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        named = len(args) == 1 and isinstance(args[0], Mapping)
        for name, module in args[0].items() if named else enumerate(args):
            self.add_module(str(name), module)

    def _sliced(self, entries: list[tuple[str, Module]]) -> Self:
        return type(self)(OrderedDict(entries))

    def __add__(self, other: Sequential) -> Sequential:
        return Sequential(*self, *other) if isinstance(other, Sequential) else NotImplemented

    def __mul__(self, times: int) -> Sequential:
        if operator.index(times) <= 0:
            raise ValueError(f"Sequential: cannot repeat {times} times; pass a positive count")
        return Sequential(*list(self) * times)

    __rmul__ = __mul__

    def __imul__(self, times: int) -> Self:
        return self.extend(list(self * times)[len(self) :])

    def forward(self, input: Any) -> Any:
        for module in self._modules.values():
            input = module(input)
        return input


class ModuleList(_OrderedModules):
    """A list whose modules are registered."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def _sliced(self, entries: list[tuple[str, Module]]) -> Self:
        return type(self)([module for _, module in entries])

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def _child_reprs(self) -> list[str]:
        lines = []
        for text, run in itertools.groupby(enumerate(self), lambda entry: repr(entry[1])):
            first, *rest = (n for n, _ in run)
            label = f"({first}-{rest[-1]}): {len(rest) + 1} x" if rest else f"({first}):"
            lines.append(f"{label} {text}")
        return lines


class ModuleDict(Module):
    """A dict whose modules are registered. It keeps the order of insertion."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __contains__(self, key: str) -> bool:
        return key in self._modules

    def __getitem__(self, key: str) -> Module:
        return self._modules[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    def keys(self) -> KeysView[str]:
        """The names."""
        return self._modules.keys()

    def values(self) -> ValuesView[Module]:
        """The modules."""
        return self._modules.values()

    def items(self) -> ItemsView[str, Module]:
        """The names with their modules."""
        return self._modules.items()

    def update(self, modules: Any) -> None:
        """Add or replace the modules of a mapping, or of (name, module) pairs."""
        for key, module in pairs_of("ModuleDict.update", modules):
            self[key] = module

    def pop(self, key: str) -> Module:
        """Remove and return a module."""
        return self._modules.pop(key)

    def clear(self) -> None:
        """Remove every module."""
        self._modules.clear()
