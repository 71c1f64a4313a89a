"""The Numba loop of `scatter`, in a module of its own so that Numba loads on first need."""

from __future__ import annotations

from autobit.core.layout import Array
from autobit.targets.numpy.jit import compiled


@compiled
def add_rows(table: Array, rows: Array, values: Array) -> None:
    """`table[rows[n]] += values[n]`, for each n in turn. The rows must be in bounds."""
    for n in range(len(rows)):
        total, term = table[rows[n]], values[n]
        for column in range(len(term)):
            total[column] += term[column]
