"""Nodes of a captured tape with the values left out, from which a replay makes their likes."""

from __future__ import annotations

import functools
import operator
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from autobit.compiler.capture.kinds import (
    CELL_CONTENTS,
    DEFAULT_FACTORY,
    MISSING,
    attributes_of,
    is_a,
    native_base,
    slot_value,
    slots_of,
)
from autobit.compiler.constants import is_constant
from autobit.core.base import TensorBase, alias, offset_of, window_on
from autobit.core.layout import Layout
from autobit.tape.custom import FunctionNode
from autobit.tape.nodes import Node
from autobit.tape.op_nodes import OpNode
from autobit.tape.packing import Packed
from autobit.tape.rules import Recipe
from autobit.tape.views import node_of
from autobit.tensor import Tensor
from autobit.transforms.vmap import VmapLevel

# A value, from the tensors that a replay holds and the objects that have been made for it so far.
Maker: TypeAlias = Callable[[Sequence[Tensor], list[Any]], Any]
Filler: TypeAlias = Callable[[Any, Sequence[Tensor], list[Any]], None]

_SHARED = (types.ModuleType, np.dtype, np.ufunc, type(np.sum), operator.itemgetter, Layout, Recipe)
_FILLED = (
    object, list, set, deque, dict, OrderedDict, defaultdict, types.CellType, types.SimpleNamespace,
)  # fmt: skip
_NODE = vars(TensorBase)["_node"]


class NoStencil(Exception):
    """The tape holds an object that was made in the call, and cannot be made again."""


class NeedsNode(Exception):
    """A tensor's history is a node that should have been among those outside."""


class Source(Protocol):
    def is_lasting(self, value: Any) -> bool:
        """Whether every call has this very object."""

    def is_passed(self, value: Any) -> bool:
        """Whether it is a container among the arguments or the results, which the caller shares."""

    def is_private(self, node: Node) -> bool:
        """Whether the call made this node, and only this stencil need make its like."""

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

    A tensor that they keep may have a history besides, which is then made too. Whatever can be part
    of a cycle is first made empty, and then filled.
    """

    def __init__(self, inside: Sequence[Node], outside: Sequence[Node], source: Source) -> None:
        self._source, self._first = source, len(outside)
        self._places = {id(x): n for n, x in enumerate(outside)}
        self._creators: list[Maker] = []
        self._unfilled: list[Any] = []
        self._parameters: set[int] = set()  # of ops, which never change them
        for node in inside:
            self._shell(node, _blank(type(node)))
        self._fillers = [self._filler(value) for value in self._unfilled]
        nodes = [x for x in self._unfilled if is_a(x, Node)]
        self._nodes, self.turns = [self._places[id(x)] for x in nodes], [x.turn for x in nodes]
        del self._source, self._places, self._unfilled, self._parameters

    def build(
        self, held: Sequence[Tensor], outside: Sequence[Node | None], versions: Mapping[int, int]
    ) -> list[Node]:
        """The nodes for `inside`, and then any others. They have the captured ones' `turns`.

        What they save is expected at the version that `versions` has for its `id` or its storage's.
        """
        made: list[Any] = [*outside]
        for create in self._creators:
            made.append(create(held, made))
        for fill, shell in zip(self._fillers, made[self._first :]):
            fill(shell, held, made)

        def expected(x: Any) -> int:
            return (
                0
                if x is None
                else versions.get(id(x), versions.get(id(x._storage), x._storage.version))
            )

        nodes = [made[n] for n in self._nodes]
        for node in nodes:
            if type(node) is FunctionNode and node.saved:
                node.saved = [(x, expected(x), n) for x, _, n in node.saved]
            elif isinstance(node, OpNode) and node.tensors:
                node.versions = [*map(expected, node.tensors)]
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

    def _calling(self, function: Callable[..., Any], arguments: Any) -> Maker:
        makers = self._makers(arguments)
        return lambda held, made: function(*makers(held, made))

    def _is_shared(self, value: Any) -> bool:
        if is_constant(value) or id(value) in self._parameters or self._source.is_lasting(value):
            return True
        if is_a(value, type):  # one that the call defines may hold its tensors
            return "<locals>" not in value.__qualname__
        if type(value) is np.ndarray:
            return value.base is not None and self._is_shared(value.base)
        return is_a(value, _SHARED)

    def _whole(self, value: Any) -> Maker | None:
        """The maker of a value that needs no filling."""
        kind = type(value)
        if is_a(value, Tensor):
            return self._source.given(value)
        if self._is_shared(value):
            return _constant(value)
        if kind is weakref.ref:
            is_gone = value() is None or (is_a(value(), Node) and id(value()) not in self._places)
            return _constant(_no_referent) if is_gone else self._calling(weakref.ref, [value()])
        if (base := native_base(kind)) in (tuple, frozenset) and not attributes_of(value):
            return self._calling(lambda *items: base.__new__(kind, items), base.__iter__(value))
        if kind is types.BuiltinMethodType:
            is_function = value.__self__ is None or is_a(value.__self__, types.ModuleType)
            named = [value.__self__, value.__name__]
            return _constant(value) if is_function else self._calling(getattr, named)
        if kind is types.MethodType:
            return self._calling(kind, [value.__func__, value.__self__])
        if kind is functools.partial:
            parts = [value.func, value.args, tuple(value.keywords.items())]
            return self._calling(lambda f, args, named: kind(f, *args, **dict(named)), parts)
        if kind is types.FunctionType:
            defaults = value.__defaults__, tuple((value.__kwdefaults__ or {}).items())
            again = functools.partial(_function, value.__code__, value.__globals__)
            return self._calling(again, [*defaults, value.__closure__])
        return None

    def _creator(self, value: Any) -> Maker:
        kind = type(value)
        if is_a(value, Tensor):
            return self._sample(value) if value._storage.levels else self._source.values(value)
        if is_a(value, Node) and not self._source.is_private(value):
            raise NeedsNode(value)
        if kind is VmapLevel:
            return self._calling(_finished_level, [value.size, value.randomness, value.number])
        if kind is np.ndarray and not value.dtype.hasobject:
            kept = value.copy()
            return lambda held, made: kept.copy()
        is_known = native_base(kind) in _FILLED and self._is_shared(kind) and kind is not Packed
        if not is_known or self._source.is_passed(value) or attributes_of(value) is MISSING:
            raise NoStencil(f"class {value.__name__}" if is_a(value, type) else kind.__name__)
        return _blank(kind)

    def _sample(self, tensor: Tensor) -> Maker:
        """See Note [A sample is a storage]."""
        layout, storage = tensor._layout, tensor._storage
        offset = offset_of(tensor) if tensor._layout.size else 0

        def view(level: VmapLevel, batch: Tensor) -> Tensor:
            return window_on(level.sample_of(batch)._storage, layout, offset)

        level, batch = storage.batch
        return self._calling(view, [level, alias(batch)])

    def _filler(self, value: Any) -> Filler:
        if is_a(value, OpNode):
            params = value.params.values()
            self._parameters.update(id(x) for x in params if type(x) is not VmapLevel)
        fields = [(put, self._maker(x)) for put, x in _fields(value) if x is not MISSING]

        def fill(shell: Any, held: Sequence[Tensor], made: list[Any]) -> None:
            for put, make in fields:
                put(shell, make(held, made))

        return fill


def _fields(value: Any) -> Iterator[tuple[Callable[[Any, Any], object], Any]]:
    """Each part of an object, after the function that puts it in."""
    base: Any = native_base(type(value))
    if type(value) in (VmapLevel, np.ndarray):
        return
    if base is types.CellType:
        yield CELL_CONTENTS.__set__, slot_value(CELL_CONTENTS, value)
    elif base is deque:
        yield (lambda shell, parts: deque.__init__(shell, *parts)), (tuple(value), value.maxlen)
    elif base in (list, set):
        yield base.__init__, tuple(base.__iter__(value))
    elif issubclass(base, dict):
        yield functools.partial(_put_items, base), tuple(base.items(value))
    if base is defaultdict:
        yield DEFAULT_FACTORY.__set__, value.default_factory
    if is_a(value, Tensor):
        yield _NODE.__set__, node_of(value)
    else:
        yield from ((x.__set__, slot_value(x, value)) for x in slots_of(type(value)))
    if attributes := attributes_of(value):
        yield _update_attributes, tuple(attributes.items())


def _put_items(base: Any, shell: Any, items: Any) -> None:
    for key, item in items:
        base.__setitem__(shell, key, item)


def _blank(kind: type) -> Maker:
    new: Any = native_base(kind).__new__
    return lambda held, made: new(kind)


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
