"""Arguments and results that are nested tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


def _children(tree: Any) -> list[Any] | None:
    if isinstance(tree, dict):
        return list(tree.values())
    return list(tree) if isinstance(tree, (tuple, list)) else None


def leaves_of(tree: Any) -> list[Any]:
    children = _children(tree)
    return [tree] if children is None else [x for child in children for x in leaves_of(child)]


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting, with `function` of each leaf."""
    children = _children(tree)
    if children is None:
        return function(tree)
    children = [mapped(function, child) for child in children]
    if isinstance(tree, dict):
        rebuilt = tree.copy()
        rebuilt.update(zip(tree, children))
        return rebuilt
    return getattr(tree, "_make", type(tree))(children)


def refilled(tree: Any, leaves: Iterable[Any]) -> Any:
    """The same nesting, with these leaves."""
    rest = iter(leaves)
    return mapped(lambda _: next(rest), tree)


def matched(given: Any, tree: Any, *, spread: bool = False) -> list[Any] | None:
    """The leaf of `given` for each leaf of `tree`, or None if the two are not nested alike.

    With `spread`, a leaf of `given` may stand for a whole branch.
    """
    children, branches = _children(given), _children(tree)
    if children is None:
        return [given] * len(leaves_of(tree)) if spread or branches is None else None
    if branches is None or len(children) != len(branches):
        return None
    if isinstance(given, dict) or isinstance(tree, dict):
        if not (isinstance(given, dict) and isinstance(tree, dict) and given.keys() == tree.keys()):
            return None
        children = [given[key] for key in tree]
    found = [matched(child, branch, spread=spread) for child, branch in zip(children, branches)]
    return None if any(x is None for x in found) else [x for part in found for x in part or ()]


def outline(tree: Any) -> str:
    """The nesting, for an error message."""
    return repr(mapped(lambda _: "*", tree)).replace("'*'", "*")
