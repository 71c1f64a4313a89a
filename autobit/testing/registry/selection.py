"""Ops that pick each element from one of their operands."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes as dt
from autobit.tensor import Tensor
from autobit.testing.opinfo import FLOATS, INTEGERS, REAL, ErrorInput, Maker, OpInfo, Sample
from autobit.testing.pointwise import binary, unary


def _where_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make.mask((2, 3)), make((3,)), make((2, 1)))
    yield Sample(make.mask((4,)), make((4,)), True)
    yield Sample(make.mask((4,)), False, make(()))
    yield Sample(make.mask((0,)), make((0,)), make(()))


def _where_method_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)), make.mask((3,)), make((2, 3)))


def _condition_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make.of([[0, 1, 2], [3, 0, 0]]))


def _where_errors(make: Maker) -> Iterator[ErrorInput]:
    mask = make.mask((2,))
    yield ErrorInput(Sample(make((2,)), 1, 0), match="boolean")
    yield ErrorInput(Sample(mask, make((2,), dtype=dt.int8), 300), match="overflow")
    yield ErrorInput(Sample(mask, make((2,))), TypeError, "NoneType")


def _fill_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)), make.mask((3,)), make(()))
    yield Sample(make((2, 3)), make.mask((2, 3)), 2.5)
    yield Sample(make((3,)), make.mask((2, 3)), 1)
    yield Sample(make(()), make.mask(()), 0)


def _fill_errors(make: Maker) -> Iterator[ErrorInput]:
    x, mask = make((2,)), make.mask((2,))
    yield ErrorInput(Sample(x, x, 0), match="boolean")
    yield ErrorInput(Sample(x, make.mask((3,)), 0), match="do not broadcast")
    yield ErrorInput(Sample(x, mask, x), match="0-dim")
    yield ErrorInput(Sample(x, mask, 1j), match="overflow")


def _clamp_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((3, 4)), make((4,)), make((3, 1)))
    yield Sample(make((3, 4)), 0, 1)
    yield Sample(make((5,)), min=1)
    yield Sample(make((5,)), max=make((5,)))
    yield Sample(make(()), 2, 1)
    if make.dtype.is_floating_point:
        yield Sample(make.of([np.nan, 1, 1]), make.of([0, np.nan, 0]), 2).values_only()


def _clamp_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2,))), match="at least one")
    yield ErrorInput(Sample(make((2,), dtype=dt.complex64), 0), match="no order")
    yield ErrorInput(Sample(make((2,), dtype=dt.uint8), 300, 400), match="wider dtype")


def _nan_to_num(x: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind == "V":  # NumPy leaves bfloat16 as it is
        largest = dt.finfo(dt.bfloat16).max
        wide = _nan_to_num(x.astype(np.float32), nan, posinf or largest, neginf or -largest)
        return wide.astype(x.dtype)
    return np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)


def _non_finite_parts(make: Maker) -> Iterator[Sample]:
    if make.dtype.is_complex:
        yield Sample(make.of([complex(np.nan, 2), complex(1, -np.inf)])).values_only()


OPINFOS = [
    OpInfo("where", _where_samples, np.where, errors=_where_errors, without=("method",)),
    OpInfo(
        "where",
        _where_method_samples,
        lambda x, condition, y: np.where(condition, x, y),
        variant="method",
        function=Tensor.where,
    ),
    OpInfo(
        "where",
        _condition_samples,
        np.where,
        variant="indices",
        needs_values=True,
        without=("method", "out"),
        breaks_capture=True,
    ),
    OpInfo(
        "masked_fill",
        _fill_samples,
        lambda x, mask, value: np.where(mask, np.asarray(value).astype(x.dtype), x),
        errors=_fill_errors,
    ),
    OpInfo(
        "clamp",
        _clamp_samples,
        lambda x, min=None, max=None: np.clip(x, min, max),
        INTEGERS + FLOATS,
        aliases=("clip",),
        errors=_clamp_errors,
    ),
    binary("clamp_min", np.maximum, REAL),
    binary("clamp_max", np.minimum, REAL),
    binary("maximum", np.maximum, REAL),
    binary("minimum", np.minimum, REAL),
    unary(
        "nan_to_num",
        _nan_to_num,
        kwargs=({}, {"nan": 1.5, "posinf": 7, "neginf": -3.0}),
        more=_non_finite_parts,
        widen=False,
    ),
    binary("fmax", np.fmax, REAL),
    binary("fmin", np.fmin, REAL),
    binary("heaviside", lambda x, y: np.where(x == 0, y, x > 0), REAL, scalars=False, mixed=False),
]
