"""Putting sizes in the place of symbols, in all that may hold them; see Note [Sizes as symbols]."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autobit.core.layout import Layout
from autobit.core.symbols import Sizes, evaluator, is_symbolic, sample_of, text_of


def with_numbers(tree: Any, change: Callable[[Any], Any]) -> Any:
    """A tree with `change` of each leaf. It looks into layouts and slices too."""
    kind = type(tree)
    if kind is Layout:
        shape, strides = (tuple(map(change, x)) for x in (tree.shape, tree.strides))
        return Layout(tree.dtype, shape, strides, tree.bits, tree.device)
    if kind is dict:
        return {name: with_numbers(x, change) for name, x in tree.items()}
    if kind is slice:
        return slice(*map(change, (tree.start, tree.stop, tree.step)))
    if issubclass(kind, (tuple, list)):
        return getattr(kind, "_make", kind)([with_numbers(x, change) for x in tree])
    return change(tree)


def substituted(tree: Any, sizes: Sizes) -> Any:
    """The sizes may be the symbols of another scope. With none, there is nothing to do."""
    if not sizes:
        return tree
    return with_numbers(tree, lambda x: evaluator(x.text)(sizes) if is_symbolic(x) else x)


def resizer(tree: Any) -> Callable[[Sizes], Any]:
    """`substituted` for one tree and many sizes, which leaves alone all that has no symbols."""
    kind = type(tree)
    if is_symbolic(tree):
        return evaluator(tree.text)
    if not formulas_in(tree):
        return lambda sizes: tree
    if kind is tuple and all(type(x) is int or is_symbolic(x) for x in tree):
        return evaluator(f"({','.join(map(text_of, tree))},)")
    if not issubclass(kind, (tuple, list)):
        return lambda sizes: substituted(tree, sizes)
    make, parts = getattr(kind, "_make", kind), [*map(resizer, tree)]
    return lambda sizes: make([part(sizes) for part in parts])


def sampled(tree: Any) -> Any:
    return with_numbers(tree, sample_of)


def formulas_in(tree: Any) -> list[Any]:
    found: list[Any] = []

    def note(x: Any) -> Any:
        found.extend([x] * is_symbolic(x))
        return x

    with_numbers(tree, note)
    return found
