"""Nested tuples, lists and dicts, taken apart into a hashable outline and their leaves."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any

from autobit.compiler.capture.facts import VALUE_TYPES, is_numpy_number
from autobit.compiler.capture.kinds import MISSING, attributes_of, is_a, member_of
from autobit.core.device import device
from autobit.core.dtypes import dtype
from autobit.core.shapes import Size
from autobit.tensor import Tensor

_CONSTANT_TYPES = frozenset([*VALUE_TYPES, type(None), type(...), dtype, device, Size])


def _essence(value: Any) -> Any:
    """All that tells an immutable value from others of its type, or else None."""
    if type(value) in _CONSTANT_TYPES:
        return repr(value)
    if is_numpy_number(value):
        return value.tobytes()
    if is_a(value, Enum):
        return id(value)
    base = next((x for x in VALUE_TYPES if is_a(value, x)), None)
    return None if base is None or attributes_of(value) else base.__repr__(value)


def is_constant(value: Any) -> bool:
    return _essence(value) is not None


class Constant:
    """An immutable value in an outline. Unlike with `==`, 1, 1.0, True, 0.0 and -0.0 all differ."""

    __slots__ = ("key", "value")

    def __init__(self, value: Any, essence: Any) -> None:
        self.value, self.key = value, (type(value), essence)

    def __eq__(self, other: object) -> bool:
        return type(other) is Constant and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


def flatten(tree: Any, leaves: list[Any], is_kept: Callable[[Any], bool] | None = None) -> Any:
    """The outline. Tensors, and objects of other kinds, go to `leaves` and are None in it.

    A list or a dict that `is_kept` stays the very object.
    """
    kind = type(tree)
    if issubclass(kind, Tensor):
        leaves.append(tree)
        return None
    if is_kept and kind in (list, dict, OrderedDict) and is_kept(tree):
        return Constant(tree, id(tree))
    if kind is tuple or kind is list or (issubclass(kind, tuple) and _is_named_tuple(tree)):
        return kind, None, tuple([flatten(item, leaves, is_kept) for item in tree])
    if kind is dict or kind is OrderedDict:
        keys = tuple([flatten(key, leaves) for key in tree])
        return kind, keys, tuple([flatten(item, leaves, is_kept) for item in tree.values()])
    if (essence := _essence(tree)) is not None:
        return Constant(tree, essence)
    leaves.append(tree)
    return None


def _is_named_tuple(value: Any) -> bool:
    return member_of(type(value), "_make") is not MISSING and not attributes_of(value)


def containers_in(tree: Any) -> Iterator[Any]:
    """The lists and dicts that `flatten` takes apart."""
    if is_a(tree, tuple) or type(tree) in (list, dict, OrderedDict):
        yield tree
        for child in (
            tree.values()
            if is_a(tree, dict)
            else tree
            if type(tree) is list
            else tuple.__iter__(tree)
        ):
            yield from containers_in(child)


def parts_of(outline: Any) -> Iterator[Any]:
    """The constants in an outline, and the classes of its containers. Both may have attributes."""
    if type(outline) is Constant:
        yield outline.value
    elif outline:
        kind, keys, children = outline
        yield kind
        for part in (*(keys or ()), *children):
            yield from parts_of(part)


def unflatten(outline: Any, leaves: Iterator[Any]) -> Any:
    if outline is None:
        return next(leaves)
    if type(outline) is Constant:
        return outline.value
    kind, keys, children = outline
    if keys is not None:
        names = [unflatten(key, leaves) for key in keys]
        return kind(zip(names, [unflatten(child, leaves) for child in children]))
    return getattr(kind, "_make", kind)([unflatten(child, leaves) for child in children])
