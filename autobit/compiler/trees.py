"""Nested tuples, lists and dicts, taken apart into a hashable outline and their leaves."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from enum import Enum
from typing import Any

from autobit.compiler.capture.facts import VALUE_TYPES
from autobit.core.device import device
from autobit.core.dtypes import dtype
from autobit.core.shapes import Size
from autobit.tensor import Tensor

CONSTANT_TYPES = (*VALUE_TYPES, type(None), type(...), dtype, device, Enum, Size)


class Constant:
    """An immutable value in an outline. Unlike with `==`, 1, 1.0, True, 0.0 and -0.0 all differ."""

    __slots__ = ("key", "value")

    def __init__(self, value: Any) -> None:
        self.value, self.key = value, (type(value), repr(value))

    def __eq__(self, other: object) -> bool:
        return type(other) is Constant and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


def flatten(tree: Any, leaves: list[Any]) -> Any:
    """The outline. Tensors, and objects of other kinds, go to `leaves` and are None in it."""
    if isinstance(tree, Tensor):
        leaves.append(tree)
        return None
    kind = type(tree)
    if kind is tuple or kind is list or (isinstance(tree, tuple) and hasattr(kind, "_make")):
        return kind, None, tuple([flatten(item, leaves) for item in tree])
    if kind is dict or kind is OrderedDict:
        keys = tuple([flatten(key, leaves) for key in tree])
        return kind, keys, tuple([flatten(item, leaves) for item in tree.values()])
    if isinstance(tree, CONSTANT_TYPES):
        return Constant(tree)
    leaves.append(tree)
    return None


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
