"""Nodes of a captured tape with the values left out, from which a replay makes their likes."""

from __future__ import annotations

import functools
import types
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from autobit.compiler.capture.kinds import (
    MISSING,
    attributes_of,
    is_a,
    native_base,
    slot_value,
    slots_of,
)
from autobit.compiler.trees import is_constant
from autobit.core.base import TensorBase, wrap
from autobit.core.layout import Layout
from autobit.core.storage import memory_of
from autobit.tape.custom import FunctionNode
from autobit.tape.nodes import Node
from autobit.tape.op_nodes import OpNode
from autobit.tape.rules import Recipe
from autobit.tape.views import node_of
from autobit.tensor import Tensor
from autobit.transforms.vmap import VmapLevel

# A value, from the tensors that a replay holds and the objects that have been made for it so far.
Maker: TypeAlias = Callable[[Sequence[Tensor], list[Any]], Any]
Filler: TypeAlias = Callable[[Any, Sequence[Tensor], list[Any]], None]

_SHARED = (type, types.ModuleType, types.BuiltinFunctionType, np.dtype, Layout, Recipe)
_CONTENTS, _NODE = vars(types.CellType)["cell_contents"], vars(TensorBase)["_node"]


class NoStencil(Exception):
    """The tape holds an object that was made in the call, and cannot be made again."""


class Source(Protocol):
    def is_lasting(self, value: Any) -> bool:
        """Whether every call has this very object."""

    def given(self, tensor: Tensor) -> Maker | None:
        """How to get the tensor that takes the place of an argument or a tensor of the state."""

    def values(self, tensor: Tensor) -> Maker:
        """How to get a new tensor with no history, on the memory that stands for this one's."""


def _constant(value: Any) -> Maker:
    return lambda held, made: value


def _no_referent() -> None:
    """Stands for a weak reference whose object is gone."""


class Stencil:
    """`inside` are the nodes to make. They may refer to each other, and to those `outside`.

    Whatever can be part of a cycle is first made empty, and then filled.
    """

    def __init__(self, inside: Sequence[Node], outside: Sequence[Node], source: Source) -> None:
        self._source, self._first, self._count = source, len(outside), len(inside)
        self._places = {id(x): n for n, x in enumerate(outside)}
        self._creators: list[Maker] = []
        self._unfilled: list[Any] = []
        self._operands: set[int] = set()
        self._parameters: set[int] = set()  # of ops, which never change them
        for node in inside:
            self._shell(node, _blank(type(node)))
        self._fillers = [self._filler(value) for value in self._unfilled]
        del self._source, self._places, self._unfilled, self._operands, self._parameters

    def build(self, held: Sequence[Tensor], outside: Sequence[Node | None]) -> list[Node]:
        """The nodes for `inside`. They still have the turns of the captured ones."""
        made: list[Any] = [*outside]
        for create in self._creators:
            made.append(create(held, made))
        for fill, shell in zip(self._fillers, made[self._first :]):
            fill(shell, held, made)
        nodes = made[self._first : self._first + self._count]
        for node in nodes:
            if type(node) is FunctionNode and node.saved:
                node.saved = [(x, x is not None and x._version, n) for x, _, n in node.saved]
            elif isinstance(node, OpNode) and node.tensors:
                node.versions = [x._version for x in node.tensors]
        return nodes

    def _shell(self, value: Any, create: Maker) -> None:
        self._places[id(value)] = self._first + len(self._creators)
        self._creators.append(create)
        self._unfilled.append(value)

    def _maker(self, value: Any) -> Maker:
        if id(value) not in self._places:
            if maker := self._whole(value):
                return maker
            self._shell(value, self._creator(value))
        place = self._places[id(value)]
        return lambda held, made: made[place]

    def _makers(self, values: Any) -> Maker:
        makers = [self._maker(x) for x in values]
        return lambda held, made: [make(held, made) for make in makers]

    def _whole(self, value: Any) -> Maker | None:
        """The maker of a value that needs no filling."""
        kind = type(value)
        if is_a(value, Tensor):
            return self._source.given(value)
        is_shared = is_constant(value) or is_a(value, _SHARED) or id(value) in self._parameters
        if is_shared or self._source.is_lasting(value):
            return _constant(value)
        if kind is weakref.ref:
            if not (is_a(value(), Node) and id(value()) in self._places):
                return _constant(value if self._source.is_lasting(value()) else _no_referent)
            return self._calling(weakref.ref, [value()])
        if is_a(value, tuple) and not attributes_of(value):
            return self._calling(lambda *items: tuple.__new__(kind, items), tuple.__iter__(value))
        if kind is types.MethodType:
            return self._calling(kind, [value.__func__, value.__self__])
        if kind is functools.partial:
            parts = [value.func, value.args, tuple(value.keywords.items())]
            return self._calling(lambda f, args, named: kind(f, *args, **dict(named)), parts)
        if kind is types.FunctionType:
            named = tuple((value.__kwdefaults__ or {}).items())
            again = functools.partial(_function, value.__code__, value.__globals__)
            return self._calling(again, [value.__defaults__, named, value.__closure__])
        return None

    def _calling(self, function: Callable[..., Any], arguments: Any) -> Maker:
        makers = self._makers(arguments)
        return lambda held, made: function(*makers(held, made))

    def _creator(self, value: Any) -> Maker:
        kind = type(value)
        if is_a(value, Tensor):
            return self._sample(value) if value._storage.levels else self._source.values(value)
        if kind is VmapLevel:
            return self._calling(_finished_level, [value.size, value.randomness, value.number])
        if kind is np.ndarray and not value.dtype.hasobject:
            kept = value.copy()
            return lambda held, made: kept.copy()
        if kind in (list, dict, OrderedDict, types.CellType, types.SimpleNamespace):
            return lambda held, made: kind()
        if is_a(value, Node) or native_base(kind) is not object or attributes_of(value) is MISSING:
            raise NoStencil("tensor on the tape" if is_a(value, Node) else kind.__name__)
        return _blank(kind)

    def _sample(self, tensor: Tensor) -> Maker:
        """See Note [A sample is a storage]."""
        layout, storage = tensor._layout, tensor._storage
        offset = storage.offset_of(tensor._array) if tensor._layout.size else 0

        def view(level: VmapLevel, batch: Tensor) -> Tensor:
            own = level.sample_of(batch)._storage
            return wrap(layout.over(memory_of(own.root), offset), layout.bits, own)

        level, batch = storage.batch
        return self._calling(view, [level, wrap(batch._array, batch._bits, batch._storage)])

    def _filler(self, value: Any) -> Filler:
        kind = type(value)
        if kind in (VmapLevel, np.ndarray):
            return lambda shell, held, made: None
        if kind is list:
            items = self._makers(value)
            return lambda shell, held, made: shell.extend(items(held, made))
        if kind in (dict, OrderedDict):
            pairs = self._makers(value.items())
            return lambda shell, held, made: shell.update(pairs(held, made))
        fields = self._fields(value)

        def fill(shell: Any, held: Sequence[Tensor], made: list[Any]) -> None:
            for set_field, make in fields:
                set_field(shell, make(held, made))

        return fill

    def _fields(self, value: Any) -> list[tuple[Callable[[Any, Any], None], Maker]]:
        found: list[tuple[Any, Any]] = []
        if type(value) is types.CellType:
            found.append((_CONTENTS.__set__, slot_value(_CONTENTS, value)))
        elif is_a(value, Tensor):
            # An op may save an operand that has no gradient, and is therefore no parent.
            node = node_of(value)
            if id(node) in self._places or id(value) not in self._operands:
                found.append((_NODE.__set__, node))
        else:
            found += [(x.__set__, slot_value(x, value)) for x in slots_of(type(value))]
        if attributes := attributes_of(value):
            found.append((_update_attributes, tuple(attributes.items())))
        if is_a(value, OpNode):
            self._operands.update(map(id, value.tensors or ()))
            self._parameters.update(
                id(x) for x in value.params.values() if type(x) is not VmapLevel
            )
        return [(set_field, self._maker(x)) for set_field, x in found if x is not MISSING]


def _blank(kind: type) -> Maker:
    return lambda held, made: object.__new__(kind)


def _update_attributes(value: Any, items: Any) -> None:
    attributes_of(value).update(items)  # type: ignore[union-attr]


def _function(code: types.CodeType, scope: Any, defaults: Any, named: Any, closure: Any) -> Any:
    function = types.FunctionType(code, scope, None, defaults, closure)
    function.__kwdefaults__ = dict(named)
    return function


def _finished_level(size: int, randomness: str, number: int) -> VmapLevel:
    level = VmapLevel(size, randomness)
    level.number, level.live = number, False
    return level
