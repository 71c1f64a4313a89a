"""Which classes are containers, and the keys that lead to their children."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from autobit.core.shapes import Size
from autobit.core.trees import NODES, NodeDef

Flatten = Callable[[Any], tuple[Any, Any]]
Unflatten = Callable[[Any, Any], Any]


class KeyEntry(Protocol):
    """One step of a path."""

    def get(self, parent: Any, /) -> Any:
        """The child that it leads to."""


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    """The step `[idx]`."""

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx!r}]"

    def get(self, sequence: Any) -> Any:
        """The child that it leads to."""
        return sequence[self.idx]


@dataclasses.dataclass(frozen=True)
class MappingKey:
    """The step `[key]`."""

    key: Hashable

    def __str__(self) -> str:
        return f"[{self.key!r}]"

    def get(self, mapping: Any) -> Any:
        """The child that it leads to."""
        return mapping[self.key]


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    """The step `.name`."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"

    def get(self, obj: Any) -> Any:
        """The child that it leads to."""
        return getattr(obj, self.name)


class Written(NamedTuple):
    """How `treespec_dumps` writes one class, and its context if JSON cannot."""

    typ: Any
    serialized_type_name: str | None
    to_dumpable_context: Callable[[Any], Any] | None
    from_dumpable_context: Callable[[Any], Any] | None


WRITTEN: dict[Any, Written] = {}


def is_namedtuple_class(cls: type) -> bool:
    """Whether it is a class of named tuples."""
    is_tuple = isinstance(cls, type) and issubclass(cls, tuple)
    return is_tuple and hasattr(cls, "_fields") and hasattr(cls, "_make")


def is_namedtuple_instance(obj: object) -> bool:
    """Whether it is a named tuple."""
    return is_namedtuple_class(type(obj))


def is_namedtuple(obj: object) -> bool:
    """Whether it is a named tuple, or a class of them."""
    return is_namedtuple_class(obj if isinstance(obj, type) else type(obj))


def is_structseq_class(cls: type) -> bool:
    """Whether it is a class of named tuples that is written in C."""
    return isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "n_sequence_fields")


def is_structseq_instance(obj: object) -> bool:
    """Whether it is a named tuple whose class is written in C."""
    return is_structseq_class(type(obj))


def is_structseq(obj: object) -> bool:
    """Whether it is a named tuple whose class is written in C, or such a class."""
    return is_structseq_class(obj if isinstance(obj, type) else type(obj))


def node_type(tree: Any) -> Any:
    """Its key in the table, if it is a container. All named tuples share one."""
    kind = type(tree)
    return namedtuple if kind not in NODES and is_namedtuple_class(kind) else kind


def replace_node(
    cls: Any,
    flatten_fn: Flatten,
    unflatten_fn: Unflatten,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: Callable[[Any], Any] | None = None,
    from_dumpable_context: Callable[[Any], Any] | None = None,
    flatten_with_keys_fn: Flatten | None = None,
) -> None:
    """`register_pytree_node`, whether or not the class is registered."""
    if (to_dumpable_context is None) != (from_dumpable_context is None):
        raise ValueError(
            f"register_pytree_node: {cls} got only one of to_dumpable_context and "
            "from_dumpable_context; pass both or neither"
        )
    NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)
    WRITTEN[cls] = Written(cls, serialized_type_name, to_dumpable_context, from_dumpable_context)


def register_pytree_node(
    cls: type,
    flatten_fn: Flatten,
    unflatten_fn: Unflatten,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: Callable[[Any], Any] | None = None,
    from_dumpable_context: Callable[[Any], Any] | None = None,
    flatten_with_keys_fn: Flatten | None = None,
) -> None:
    """Make a class a container, here and for `func` and `vmap`. Its subclasses are not included.

    `flatten_fn(x)` returns its children and a context, and `unflatten_fn(children, context)`
    rebuilds it. `flatten_with_keys_fn` returns a key with each child.
    """
    if cls in NODES:
        raise ValueError(f"{cls} is already registered as pytree node; register a class once")
    replace_node(
        cls,
        flatten_fn,
        unflatten_fn,
        serialized_type_name=serialized_type_name,
        to_dumpable_context=to_dumpable_context,
        from_dumpable_context=from_dumpable_context,
        flatten_with_keys_fn=flatten_with_keys_fn,
    )


def deregister(cls: type) -> None:
    """Make a class a leaf again."""
    del NODES[cls], WRITTEN[cls]


def _with_keys(flatten: Flatten, keys_of: Callable[[Any], Iterable[KeyEntry]]) -> Flatten:
    def flatten_with_keys(tree: Any) -> tuple[list[Any], Any]:
        children, context = flatten(tree)
        return list(zip(keys_of(tree), children)), context

    return flatten_with_keys


def register_dataclass(
    cls: type,
    *,
    field_names: Sequence[str] | None = None,
    drop_field_names: Sequence[str] | None = None,
    serialized_type_name: str | None = None,
) -> None:
    """Make a dataclass a container of its fields. Those that are None, or dropped, stay None."""
    if field_names is None:
        if not dataclasses.is_dataclass(cls):
            raise ValueError(f"register_dataclass: {cls} is no dataclass; pass its field_names")
        field_names = [field.name for field in dataclasses.fields(cls) if field.init]
    dropped = list(drop_field_names or ())
    fields = [name for name in field_names if name not in dropped]

    def present(tree: Any) -> list[str]:
        return [name for name in fields if getattr(tree, name) is not None]

    def flatten(tree: Any) -> tuple[list[Any], Any]:
        held = present(tree)
        absent = [name for name in (*fields, *dropped) if name not in held]
        return [getattr(tree, name) for name in held], [held, absent]

    replace_node(
        cls,
        flatten,
        lambda children, names: cls(**dict(zip(names[0], children)), **dict.fromkeys(names[1])),
        serialized_type_name=serialized_type_name,
        flatten_with_keys_fn=_with_keys(flatten, lambda tree: map(GetAttrKey, present(tree))),
    )


def register_constant(cls: type) -> None:
    """Make a class part of the structure, with no leaves. It needs `==` and a hash."""
    if vars(object)["__eq__"] is cls.__eq__ or cls.__hash__ is None:
        raise TypeError(f"register_constant: {cls} has no value; define __eq__ and __hash__")
    replace_node(cls, lambda x: ([], x), lambda _, x: x, flatten_with_keys_fn=lambda x: ([], x))


def _built_in(
    cls: Any, flatten: Flatten, unflatten: Unflatten, keys_of: Callable[[Any], Iterable[KeyEntry]]
) -> Any:
    replace_node(
        cls,
        flatten,
        unflatten,
        serialized_type_name=f"{cls.__module__}.{cls.__name__}",
        flatten_with_keys_fn=_with_keys(flatten, keys_of),
    )
    return NODES[cls]


def _positions(tree: Any) -> Iterable[KeyEntry]:
    return map(SequenceKey, range(len(tree)))


def _sequence(cls: type) -> Any:
    return _built_in(cls, lambda x: (list(x), None), lambda xs, _: cls(xs), _positions)


def _mapping(cls: type) -> Any:
    return _built_in(
        cls,
        lambda x: (list(x.values()), list(x.keys())),
        lambda values, keys: cls(zip(keys, values)),
        lambda x: map(MappingKey, x),
    )


TUPLE, LIST = map(_sequence, (tuple, list))
_sequence(Size)
DICT, ORDERED_DICT = map(_mapping, (dict, OrderedDict))
NAMED_TUPLE = _built_in(
    namedtuple,
    lambda x: (list(x), type(x)),
    lambda values, cls: cls._make(values),
    lambda x: map(GetAttrKey, x._fields),
)
_built_in(
    defaultdict,
    lambda x: (list(x.values()), [x.default_factory, list(x)]),
    lambda values, context: defaultdict(context[0], zip(context[1], values)),
    lambda x: map(MappingKey, x),
)
_built_in(deque, lambda x: (list(x), x.maxlen), deque, _positions)
