"""Samples and error inputs written as rows: `[shape, *other_arguments]`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autobit.testing.samples import ErrorInput, Maker, Sample

Row = Sequence[Any]


def _sample(make: Maker, row: Row, tensors: int) -> Sample:
    return Sample(*map(make, row[:tensors]), *row[tensors:])


def calls(*rows: Row, tensors: int = 1) -> Callable[[Maker], Iterator[Sample]]:
    """A sample for each row, whose first `tensors` entries are the shapes of random tensors."""
    return lambda make: (_sample(make, row, tensors) for row in rows)


def refusals(
    *cases: tuple[Row, type[Exception], str], tensors: int = 1
) -> Callable[[Maker], Iterator[ErrorInput]]:
    """An error input for each (row, exception type, pattern)."""
    return lambda make: (
        ErrorInput(_sample(make, row, tensors), kind, pattern) for row, kind, pattern in cases
    )
