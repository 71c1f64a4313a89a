"""The lists and dicts among the arguments. A replay returns its own caller's, and not a copy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from autobit.compiler.capture.kinds import is_a
from autobit.compiler.constants import is_plain_container

Route = tuple[Any, ...]  # the subscripts that lead from `(args, kwargs)` to a value


def _containers(tree: Any, route: Route) -> Iterator[tuple[Any, Route]]:
    if is_plain_container(tree):
        if not is_a(tree, tuple):
            yield tree, route
        children = tuple.__iter__(tree) if is_a(tree, tuple) else tree
        for key, child in tree.items() if is_a(tree, dict) else enumerate(children):
            yield from _containers(child, (*route, key))


def follow(route: Route, tree: Any) -> Any:
    for key in route:
        # A named tuple may have a `__getitem__` of its own, as a batch that can be sliced does.
        tree = tuple.__getitem__(tree, key) if is_a(tree, tuple) else tree[key]
    return tree


class Given:
    """Made before the call. It keeps them alive, so that no other takes the `id` of one."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._call = args, kwargs
        self._before = [*_containers(self._call, ())]
        self._ids = {id(x) for x, _ in self._before}

    def __contains__(self, value: Any) -> bool:
        return id(value) in self._ids

    def route_to(self, container: Any) -> Route | None:
        """None if it was given twice, which another call need not do, or has been moved."""
        before, after = (
            [route for x, route in found if x is container]
            for found in (self._before, _containers(self._call, ()))
        )
        return before[0] if len(before) == 1 and before == after else None
