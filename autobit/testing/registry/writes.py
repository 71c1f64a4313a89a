"""`copy_`, `fill_` and `zero_`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.testing.opinfo import ErrorInput, Maker, OpInfo, Sample
from autobit.testing.tables import calls


def _assigned(target: Array, source: Any = 0) -> Array:
    target[...] = source
    return target


def _copy_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((3, 7)), make((3, 7)))
    yield Sample(make((2, 3, 4)), make((3, 1)))
    yield Sample(make((2, 3)), make(3, dtype=dtypes.int16))
    yield Sample(make((2, 3)), make(3, low=0, dtype=dtypes.float64))
    yield Sample(make(()), make(()))
    yield Sample(make((0, 3)), make(3))
    square = make((3, 3))
    yield Sample(square, square.t())


def _copy_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(3), make((2, 3))), RuntimeError, "does not broadcast")
    yield ErrorInput(Sample(make(1).expand(3), make(3)), RuntimeError, "single memory location")
    yield ErrorInput(Sample(make(3).requires_grad_(), make(3)), RuntimeError, "leaf")


def _fill_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((3, 7)), make(()))
    yield Sample(make((2, 3)), make(()).item())
    yield Sample(make(()), 1)
    yield Sample(make((0, 3)), 1)


def _fill_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(3), make(1)), RuntimeError, "0-dim")
    yield ErrorInput(Sample(make(3), 1j), RuntimeError, "cannot be converted")
    yield ErrorInput(Sample(make(3, dtype=dtypes.int8), 300), RuntimeError, "overflow")


OPINFOS = [
    OpInfo("copy_", _copy_samples, _assigned, signed_zeros=True, errors=_copy_errors),
    OpInfo("fill_", _fill_samples, _assigned, signed_zeros=True, errors=_fill_errors),
    OpInfo("zero_", calls([(3, 7)], [()], [(0, 3)]), np.zeros_like, signed_zeros=True),
]
