"""Which bytes of a buffer its views cover."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from autobit.core.layout import Shape, addresses
from autobit.core.symbols import Sym
from autobit.ir.statements import Ref

# An offset, and the shape and strides of the bytes from there.
_Region = tuple[int, Shape, Shape]
_MOST_WORK = 1000


def _region(x: Ref) -> _Region:
    return x.offset, (*x.distinct.shape, x.dtype.itemsize), (*x.strides, 1)


def _are_symbolic(views: Sequence[Ref]) -> bool:
    return any(
        Sym in map(type, (x.buffer.layout.span, x.offset, *x.shape, *x.strides)) for x in views
    )


def are_apart(first: Ref, second: Ref) -> bool:
    """Whether two views of one buffer are known to share no byte."""
    return not _are_symbolic([first, second]) and _are_apart(_region(first), _region(second))


@functools.lru_cache(maxsize=4096)
def _are_apart(*regions: _Region) -> bool:
    try:
        return not np.shares_memory(addresses(*regions[0]), addresses(*regions[1]), _MOST_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return False


def cover(views: Sequence[Ref]) -> bool:
    """Whether views of one buffer leave out none of it."""
    if _are_symbolic(views):
        return False
    span = views[0].buffer.layout.span
    total = sum(x.distinct.size * x.dtype.itemsize for x in views)
    return total >= span and _cover(frozenset(map(_region, views)), span)


@functools.lru_cache(maxsize=1024)
def _cover(regions: Iterable[_Region], span: int) -> bool:
    is_covered = np.zeros(span, bool)
    for offset, shape, strides in regions:
        np.ndarray(shape, bool, is_covered, offset, strides)[...] = True
    return bool(is_covered.all())
