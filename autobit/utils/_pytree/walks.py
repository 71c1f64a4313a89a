"""Flattening trees, and calling a function on their leaves."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from autobit.utils._pytree.nodes import KeyEntry
from autobit.utils._pytree.specs import (
    IsLeaf,
    TreeSpec,
    node_for,
    outline_of,
    spec_of,
    structure,
    tree_is_leaf,
)

Function = Callable[..., Any]
KeyPath = tuple[KeyEntry, ...]


def tree_flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves, and the spec that puts them back. None is a leaf."""
    leaves: list[Any] = []
    return leaves, spec_of(outline_of(tree, leaves, is_leaf))


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> Any:
    """A tree of this structure, with these leaves."""
    if not isinstance(treespec, TreeSpec):
        raise TypeError(
            f"tree_unflatten: treespec is a {type(treespec).__name__}; pass the leaves, and then "
            "the spec from tree_flatten"
        )
    return treespec.unflatten(leaves)


def tree_leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves, from left to right."""
    leaves: list[Any] = []
    outline_of(tree, leaves, is_leaf)
    return leaves


def tree_iter(tree: Any, is_leaf: IsLeaf = None) -> Iterator[Any]:
    """An iterator over the leaves."""
    return iter(tree_leaves(tree, is_leaf))


def arg_tree_leaves(*args: Any, **kwargs: Any) -> list[Any]:
    """The leaves of a call's arguments."""
    return tree_leaves((args, kwargs))


def tree_map(func: Function, tree: Any, *rests: Any, is_leaf: IsLeaf = None) -> Any:
    """The same structure, with `func` of each leaf and of what `rests` have in its place."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten([func(*xs) for xs in zip(leaves, *map(spec.flatten_up_to, rests))])


def tree_map_(func: Function, tree: Any, *rests: Any, is_leaf: IsLeaf = None) -> Any:
    """Call `func` as `tree_map` does, for its effects, and return the tree."""
    leaves, spec = tree_flatten(tree, is_leaf)
    for arguments in zip(leaves, *map(spec.flatten_up_to, rests)):
        func(*arguments)
    return tree


def _as_test(chosen: Any) -> Function:
    if isinstance(chosen, (type, tuple, types.UnionType)):
        return lambda x: isinstance(x, chosen)
    if not callable(chosen):
        raise TypeError(f"map_only: got {chosen!r}; pass a class, a tuple of them or a predicate")
    return chosen


def map_only(type_or_types_or_pred: Any, /) -> Callable[[Function], Function]:
    """A decorator, after which a function returns any other argument as it is."""
    is_chosen = _as_test(type_or_types_or_pred)
    return lambda func: functools.wraps(func)(lambda x: func(x) if is_chosen(x) else x)


def tree_map_only(
    type_or_types_or_pred: Any, /, func: Function, tree: Any, is_leaf: IsLeaf = None
) -> Any:
    """`tree_map` on the leaves of some classes, or on those that a predicate picks."""
    return tree_map(map_only(type_or_types_or_pred)(func), tree, is_leaf=is_leaf)


def tree_map_only_(
    type_or_types_or_pred: Any, /, func: Function, tree: Any, is_leaf: IsLeaf = None
) -> Any:
    """`tree_map_` on the leaves of some classes, or on those that a predicate picks."""
    return tree_map_(map_only(type_or_types_or_pred)(func), tree, is_leaf=is_leaf)


def tree_all(pred: Function, tree: Any, is_leaf: IsLeaf = None) -> bool:
    """Whether `pred` holds for every leaf."""
    return all(map(pred, tree_leaves(tree, is_leaf)))


def tree_any(pred: Function, tree: Any, is_leaf: IsLeaf = None) -> bool:
    """Whether `pred` holds for some leaf."""
    return any(map(pred, tree_leaves(tree, is_leaf)))


def tree_all_only(type_or_types: Any, /, pred: Function, tree: Any, is_leaf: IsLeaf = None) -> bool:
    """Whether `pred` holds for every leaf of these classes."""
    return all(pred(x) for x in tree_leaves(tree, is_leaf) if isinstance(x, type_or_types))


def tree_any_only(type_or_types: Any, /, pred: Function, tree: Any, is_leaf: IsLeaf = None) -> bool:
    """Whether `pred` holds for some leaf of these classes."""
    return any(pred(x) for x in tree_leaves(tree, is_leaf) if isinstance(x, type_or_types))


def tree_leaves_with_path(tree: Any, is_leaf: IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    """Each leaf, after the keys that lead to it."""
    if tree_is_leaf(tree, is_leaf) or (node := node_for(tree)) is None:
        return [((), tree)]
    if node.flatten_with_keys_fn is None:
        raise ValueError(
            f"tree_leaves_with_path: {node.type} has no keys; register it with flatten_with_keys_fn"
        )
    return [
        ((key, *path), leaf)
        for key, child in node.flatten_with_keys_fn(tree)[0]
        for path, leaf in tree_leaves_with_path(child, is_leaf)
    ]


def tree_flatten_with_path(
    tree: Any, is_leaf: IsLeaf = None
) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    """`tree_flatten`, with its path before each leaf."""
    return tree_leaves_with_path(tree, is_leaf), structure(tree, is_leaf)


def tree_map_with_path(func: Function, tree: Any, *rests: Any, is_leaf: IsLeaf = None) -> Any:
    """`tree_map`, with the leaf's path as the first argument of `func`."""
    found, spec = tree_flatten_with_path(tree, is_leaf)
    rows = zip(found, *map(spec.flatten_up_to, rests))
    return spec.unflatten([func(*first, *others) for first, *others in rows])


def keystr(kp: KeyPath) -> str:
    """A path as Python would write it, such as `['a'][0].b`."""
    return "".join(map(str, kp))


def key_get(obj: Any, kp: KeyPath) -> Any:
    """What a path leads to."""
    return functools.reduce(lambda parent, key: key.get(parent), kp, obj)


def broadcast(tree: Any, treespec: TreeSpec, is_leaf: IsLeaf = None) -> list[Any] | None:
    """A leaf of `tree` for each of the spec's, where one may stand for a branch; or None."""
    leaves, spec = tree_flatten(tree, is_leaf)
    try:
        branches = spec.flatten_up_to(treespec.unflatten([None] * treespec.num_leaves))
    except ValueError:
        return None
    return [leaf for leaf, branch in zip(leaves, branches) for _ in tree_leaves(branch)]
