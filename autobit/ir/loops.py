"""The shape of a nest of loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from autobit.core.layout import Shape


class Axes(NamedTuple):
    """The dimensions of a tile: some of `rows`, all of `layers`, and vectors along `columns`."""

    rows: int
    layers: int
    columns: int


def merge_dims(shape: Shape, strides: Sequence[Shape], order: Shape | None) -> list[Shape]:
    """The fewest loops that visit `shape` in `order`: the extents, then each operand's strides."""
    loops: list[list[int]] = []
    for dim in range(len(shape)) if order is None else order:
        steps = [operand[dim] for operand in strides]
        if shape[dim] == 1:
            continue
        if loops and loops[-1][1:] == [step * shape[dim] for step in steps]:
            loops[-1] = [loops[-1][0] * shape[dim], *steps]
        else:
            loops.append([shape[dim], *steps])
    return list(zip(*(loops or [[1] + [0] * len(strides)])))
