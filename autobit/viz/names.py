"""The names of tensors and modules, and the modules in which the nodes of a tape were made."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from autobit.nn import Module
from autobit.tape.nodes import Node
from autobit.tape.views import node_of
from autobit.tensor import Tensor

Path = tuple[Module, ...]  # outermost first


def named_things(op: str, given: Any, kinds: tuple[type, ...]) -> list[tuple[str, Any]]:
    """The pairs of a mapping or an iterable, each checked to be a name and one of these kinds."""
    wanted = " or ".join(kind.__name__ for kind in kinds)
    if isinstance(given, Tensor) or not isinstance(given, Iterable):
        raise TypeError(f"{op}: got a {type(given).__name__}; pass a dict from name to {wanted}")
    pairs = list(given.items() if isinstance(given, Mapping) else given)
    for pair in pairs:
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise TypeError(
                f"{op}: got a {type(pair).__name__} with no name; pass (name, {wanted})"
            )
        if not isinstance(pair[1], kinds):
            raise TypeError(f"{op}: {pair[0]!r} is a {type(pair[1]).__name__}; pass a {wanted}")
    return [(str(name), thing) for name, thing in pairs]


class Names:
    """The first name that is given to a thing stays."""

    def __init__(self) -> None:
        self.of_nodes: dict[Node, str] = {}
        self.owners: dict[Node, Path] = {}  # of the parameters
        self.arguments: set[int] = set()  # the ids of the tensors that were named one by one
        self._of_tensors: dict[int, tuple[str, Tensor]] = {}  # the tensor is kept for its id
        self._of_modules: dict[Module, str] = {}

    def add(self, name: str, thing: Tensor | Module) -> None:
        if isinstance(thing, Module):
            self._add_module(name, getattr(thing, "_orig_mod", thing), ())
        else:
            self.arguments.add(id(thing))
            self._add_tensor(name, thing)

    def _add_tensor(self, name: str, tensor: Tensor) -> None:
        self._of_tensors.setdefault(id(tensor), (name, tensor))
        if node := node_of(tensor):
            self.of_nodes.setdefault(node, name)

    def _add_module(self, name: str, module: Module, outer: Path) -> None:
        if module in self._of_modules:
            return
        self._of_modules[module] = name
        # A list or dict of modules is never called.
        path = outer if type(module).forward is Module.forward else (*outer, module)
        prefix = f"{name}." if name else ""
        for own_name, tensor in module.named_buffers(recurse=False):
            self._add_tensor(prefix + own_name, tensor)
        for own_name, tensor in module.named_parameters(recurse=False):
            self._add_tensor(prefix + own_name, tensor)
            if node := node_of(tensor):
                self.owners.setdefault(node, path)
        for own_name, child in module.named_children():
            self._add_module(prefix + own_name, getattr(child, "_orig_mod", child), path)

    def of_tensor(self, tensor: object) -> str | None:
        return self._of_tensors.get(id(tensor), (None,))[0]

    def of_module(self, module: Module) -> str:
        name, kind = self._of_modules.get(module), type(module).__name__
        return f"{name}: {kind}" if name else kind


def _common(first: Path, second: Path) -> Path:
    shared = itertools.takewhile(lambda pair: pair[0] is pair[1], zip(first, second))
    return tuple(module for module, _ in shared)


def inferred_paths(nodes: Sequence[Node], owners: Mapping[Node, Path]) -> list[Path]:
    """A guess at each op's modules, for a tape that was not recorded.

    An op that reads parameters is in the modules that own them all. Any other is in the modules
    that the nearest such ops before it and after it have in common.
    """

    def carried(nodes: Iterable[Node]) -> Iterator[Path]:
        last: Path = ()
        for node in nodes:
            if paths := [owners[x] for x in node.parents if x and x in owners]:
                last = functools.reduce(_common, paths)
            yield last

    return list(map(_common, carried(nodes), reversed([*carried(reversed(nodes))])))
