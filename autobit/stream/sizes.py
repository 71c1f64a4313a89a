"""Sizes that are seen to change, and so become symbols; see Note [Sizes as symbols].

A step with a pattern stands for all the keys that match it. Once it is recorded it serves only the
sizes that pass its guards, and a variant of it is grown for the others. If its work needs the very
values, each set of sizes gets an exact variant, below which there are no symbols.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import Any

from autobit.core.deferring import Frozen
from autobit.core.layout import Layout, dense_strides
from autobit.core.patterns import MOST_EXACT, Pattern, fitted
from autobit.core.substitution import with_numbers
from autobit.core.symbols import Scope, Sizes, all_hold
from autobit.stream.tree import Key, Step

_LATEST, _MOST_PATTERNS, _MOST_VARIANTS = 16, 6, 6
# Steps that are worth compiling as they are speak for a pattern only if there are this many.
_MANY = 8
# Smaller integers are more often dimensions and counts, whatever size they happen to equal.
_LEAST_RECOGNISED = 5


def _mapped(key: Key, of_layout: Callable[[Layout], Any], of_integer: Callable[[int], Any]) -> Key:
    """A key with other layouts for its new inputs, and other integers in its constants."""

    def of_leaf(x: Any) -> Any:
        return of_integer(x) if type(x) is int else x

    items, new = iter(key[3:]), [*key[:3]]
    for item in items:
        if type(item) is Layout:
            new += of_layout(item), next(items)
        elif isinstance(item, type):
            value, is_size = next(items), item not in (tuple, list, Frozen)
            new += item, with_numbers(value, of_leaf) if is_size else value
        else:
            new.append(item)
    return tuple(new)


def _taken_apart(key: Key) -> tuple[Key, list[int]]:
    """A key with blanks for its sizes, strides and other integers; and those."""
    integers: list[int] = []

    def of_layout(layout: Layout) -> Any:
        integers.extend(layout.shape + layout.strides)
        return layout.dtype, layout.ndim, layout.bits, layout.device

    return _mapped(key, of_layout, lambda n: integers.append(n) or 0), integers  # type: ignore[func-returns-value]


def _general(key: Key, pattern: Pattern) -> Key:
    def formula(_: int) -> Any:
        return next(formulas)

    formulas = iter(pattern.formulas)
    return _mapped(key, lambda layout: with_numbers(layout, formula), formula)


def match(at: Step, key: Key, known: Sizes) -> tuple[Step | None, Sizes]:
    """The child whose pattern a key matches, if any, and the sizes after it."""
    blank, integers = _taken_apart(key)
    for step in at.general.get(blank, ()):
        if step.pattern and (sizes := step.pattern.sizes_for(known, integers)):
            return step, sizes
    return None, known


def _recognised(key: Key, known: Sizes) -> Pattern | None:
    """At first sight, an integer that equals a size of the trace is taken for that."""
    symbols = {n: x for n, x in zip(known, Scope(known).symbols) if n >= _LEAST_RECOGNISED}
    formulas: list[Any] = []

    def of_stride(stride: int, itemsize: int) -> Any:
        """A column of a batch steps over the whole length."""
        count, rest = divmod(stride, itemsize)
        return (
            symbols.get(stride, stride)
            if rest or count not in symbols
            else symbols[count] * itemsize
        )

    def of_layout(layout: Layout) -> None:
        shape = tuple([symbols.get(n, n) for n in layout.shape])
        is_dense = layout.strides == dense_strides(layout.shape, layout.itemsize, layout.order)
        strides = dense_strides(shape, layout.itemsize, layout.order)
        if not is_dense:
            strides = tuple([of_stride(n, layout.itemsize) for n in layout.strides])
        formulas.extend(shape + strides)

    _mapped(key, of_layout, lambda n: formulas.append(symbols.get(n, n)) or n)  # type: ignore[func-returns-value]
    return None if all(type(x) is int for x in formulas) else Pattern(formulas, ())


def _layouts(key: Key) -> list[Layout]:
    return [x for x in key if type(x) is Layout]


def pattern_for(at: Step, key: Key, known: Sizes, *, of_constants: bool) -> Pattern | None:
    """For a key that no child has. Without `of_constants`, those alone start no symbols."""
    if at.exact_sizes:
        return None
    latest = [
        x
        for x in islice(reversed(at.children.values()), _LATEST)
        if x.key[0] is key[0] and len(x.key) == len(key)
    ]
    if len(latest) < MOST_EXACT and not known:
        return None
    blank, integers = _taken_apart(key)
    alike = [(x, parts[1]) for x in latest if (parts := _taken_apart(x.seen_key))[0] == blank]
    if not alike:
        return _recognised(key, known) if known else None
    if len(alike) < _MANY and not known:
        alike = [(x, numbers) for x, numbers in alike if not x.is_ripe or x.pattern]
    has_pattern = any(x.pattern for x, _ in alike)
    if not (known or has_pattern):
        is_reshaped = any(_layouts(x.seen_key) != _layouts(key) for x, _ in alike)
        if len(alike) < MOST_EXACT or not (is_reshaped or of_constants):
            return None
    if len(at.general.get(blank, ())) >= _MOST_PATTERNS:
        return None
    samples = [(x.seen_sizes[: len(known)], numbers) for x, numbers in alike]
    return fitted([*samples, (known, integers)])


def are_scattered(at: Step, key: Key) -> bool:
    """Whether the latest calls of a function, as when it joins samples, have all been unlike."""
    latest = [*islice(reversed(at.children.values()), 2 * _LATEST)]
    return sum(x.key[0] is key[0] and not (x.is_ripe or x.pattern) for x in latest) >= _LATEST


def adopt(step: Step, known: Sizes) -> Sizes:
    """Enter a new step among its parent's children, and return the sizes after it.

    One with a pattern takes the place of the unripe ones that it covers.
    """
    at, key, pattern = step.parent, step.key, step.pattern
    assert at is not None
    step.seen_key, step.seen_sizes = key, known
    if pattern is None:
        at.children[key] = step
        return known
    blank, integers = _taken_apart(key)
    for name, x in [*islice(reversed(at.children.items()), _LATEST)]:
        if name is x.key and not x.is_ripe and x.key[0] is key[0]:
            its_blank, numbers = _taken_apart(name)
            if its_blank == blank and pattern.sizes_for(x.seen_sizes, numbers):
                del at.children[name]
    step.key, step.seen_sizes = _general(key, pattern), pattern.sizes_for(known, integers) or ()
    at.children[Pattern, step] = step
    at.general[blank] = [*at.general.get(blank, ()), step]
    return step.seen_sizes


def variant_for(step: Step, key: Key, sizes: Sizes) -> Step:
    """The variant of a general step that serves these sizes, which may be new."""
    at, count = step.parent, 1
    assert at is not None

    def new_variant(name: Key) -> Step:
        new = at.children[name] = Step(
            at, step.key, step.has_tape, step.has_pass, pattern=step.pattern
        )
        new.seen_key, new.seen_sizes = key, sizes
        new.joins, new.input_bytes = step.joins, step.input_bytes
        return new

    while step.entry is not None and not all_hold(step.entry.guards)(sizes):
        if count == _MOST_VARIANTS:
            break
        step.variant = step.variant or new_variant((Pattern, step, count))
        step, count = step.variant, count + 1
    else:
        if step.is_refused or not step.is_pinned:
            return step
    if (exact := at.children.get(name := (Pattern, step, sizes))) is None:
        exact = new_variant(name)
        exact.exact_sizes = sizes
    return exact
