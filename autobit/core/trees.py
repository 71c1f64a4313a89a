"""Nested containers, taken apart into their leaves and an outline of the nesting."""

from __future__ import annotations

import functools
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from autobit.core.shapes import Size


class Branch(NamedTuple):
    """A container without its leaves. It can be hashed, if it is of a built-in or named kind."""

    make: Callable[..., Any]  # usually its class
    keys: tuple[tuple[Any, type], ...] | None  # with their types, since 1 and True are equal
    children: tuple[Outline, ...]


Outline: TypeAlias = Branch | None  # None is a leaf


class NodeDef(NamedTuple):
    """How to take one class of container apart, into children and a context, and to rebuild it."""

    type: Any
    flatten_fn: Callable[[Any], tuple[Iterable[Any], Any]]
    unflatten_fn: Callable[[Iterable[Any], Any], Any]
    flatten_with_keys_fn: Callable[[Any], tuple[Iterable[tuple[Any, Any]], Any]] | None


class Rebuild:
    """Makes a branch that a `NodeDef` took apart."""

    def __init__(self, node: NodeDef, context: Any) -> None:
        self.node, self.context = node, context

    def __call__(self, children: Iterable[Any]) -> Any:
        return self.node.unflatten_fn(children, self.context)


# By class. `utils._pytree` fills it, for Python's own containers too.
NODES: dict[Any, NodeDef] = {}
# These are taken apart without the table, so that it does not matter whether it has been filled.
_BUILT_IN = frozenset((tuple, list, dict, OrderedDict, defaultdict, deque, Size))


def _registered(tree: Any) -> NodeDef | None:
    return NODES.get(type(tree)) if NODES and type(tree) not in _BUILT_IN else None


def _is_container(tree: Any) -> bool:
    return isinstance(tree, (tuple, list, dict)) or _registered(tree) is not None


def _dict_like(model: Any, items: Iterable[tuple[Any, Any]]) -> Any:
    rebuilt = model.copy()
    rebuilt.update(items)
    return rebuilt


def flatten(
    tree: Any,
    leaves: list[Any],
    enters: Callable[[Any], bool] = _is_container,
    node_for: Callable[[Any], NodeDef | None] | None = None,
) -> Outline:
    """Add the leaves to a list. A container is a leaf too, unless `enters` says otherwise.

    One for which `node_for` has no answer must be a tuple, a list or a dict.
    """
    if not enters(tree):
        leaves.append(tree)
        return None
    if node_for is not None and (node := node_for(tree)) is not None:
        items, context = node.flatten_fn(tree)
        children = tuple([flatten(x, leaves, enters, node_for) for x in items])
        return Branch(Rebuild(node, context), None, children)
    kind = type(tree)
    if not issubclass(kind, dict):
        return Branch(kind, None, tuple([flatten(x, leaves, enters, node_for) for x in tree]))
    make = kind if kind in (dict, OrderedDict) else functools.partial(_dict_like, tree)
    children = tuple([flatten(x, leaves, enters, node_for) for x in tree.values()])
    return Branch(make, tuple([(key, type(key)) for key in tree]), children)


def unflatten(outline: Outline, leaves: Iterator[Any]) -> Any:
    if outline is None:
        return next(leaves)
    make, keys, children = outline
    items = [unflatten(child, leaves) for child in children]
    if keys is not None:
        return make(zip([key for key, _ in keys], items))
    return getattr(make, "_make", make)(items)


def branches_of(outline: Outline) -> Iterator[Branch]:
    if outline is not None:
        yield outline
        for child in outline.children:
            yield from branches_of(child)


def _flatten_all(tree: Any, leaves: list[Any]) -> Outline:
    return flatten(tree, leaves, _is_container, _registered if NODES else None)


def leaves_of(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    _flatten_all(tree, leaves)
    return leaves


def registered_classes(tree: Any) -> list[type]:
    """The class of each container in it that a `NodeDef` takes apart."""
    makers = [x.make for x in branches_of(_flatten_all(tree, []))] if NODES else []
    return [x.node.type for x in makers if isinstance(x, Rebuild)]


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting, with `function` of each leaf."""
    leaves: list[Any] = []
    return unflatten(_flatten_all(tree, leaves), iter([function(x) for x in leaves]))


def refilled(tree: Any, leaves: Iterable[Any]) -> Any:
    """The same nesting, with these leaves."""
    return unflatten(_flatten_all(tree, []), iter(leaves))


def matched(given: Any, tree: Any, *, spread: bool = False) -> list[Any] | None:
    """The leaf of `given` for each leaf of `tree`, or None if the two are not nested alike.

    With `spread`, a leaf of `given` may stand for a whole branch.
    """
    if not _is_container(given):
        return [given] * len(leaves_of(tree)) if spread or not _is_container(tree) else None
    if node := _registered(tree):
        if type(given) is not type(tree):
            return None
        (given, context), (tree, wanted) = node.flatten_fn(given), node.flatten_fn(tree)
        if context != wanted:
            return None
        given, tree = list(given), list(tree)
    if _registered(given) or not _is_container(tree) or len(given) != len(tree):
        return None
    if isinstance(given, dict) or isinstance(tree, dict):
        if not (isinstance(given, dict) and isinstance(tree, dict) and given.keys() == tree.keys()):
            return None
        given, tree = [given[key] for key in tree], tree.values()
    found = [matched(child, branch, spread=spread) for child, branch in zip(given, tree)]
    return None if any(x is None for x in found) else [x for part in found for x in part or ()]


def describe(tree: Any) -> str:
    """The nesting, for an error message."""
    return repr(mapped(lambda _: "*", tree)).replace("'*'", "*")
