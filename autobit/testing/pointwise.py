"""One-line OpInfos for pointwise ops."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from autobit.core import dtypes as dt
from autobit.core.layout import Array
from autobit.core.promotion import WIDE_UNSIGNED
from autobit.testing.opinfo import ALL, Dtypes, Function, Maker, OpInfo, Sample

Domain = tuple[float | None, float | None]
Samples = Callable[[Maker], Iterable[Sample]]

_SPECIAL_FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, math.inf, -math.inf, math.nan]
_SPECIAL_PARTS = [0.0, -0.0, 0.5, -2.0]
_PARTNERS = {dt.BOOL: dt.int32, dt.INTEGER: dt.int16, dt.FLOATING: dt.int8, dt.COMPLEX: dt.float32}


def special_values(dtype: dt.dtype) -> Array:
    """Signed zeros, infinities and NaN; integer extremes; both sides of each complex axis."""
    values: list[Any] = [False, True]
    if dtype.is_complex:
        values = [complex(a, b) for a in _SPECIAL_PARTS for b in _SPECIAL_PARTS if a or b]
    elif dtype.is_floating_point:
        values = _SPECIAL_FLOATS
    elif dtype is not dt.bool:
        limits = dt.iinfo(dtype)
        values = [0, 1, 3, limits.max] + [-1, limits.min] * dtype.is_signed
    return np.array(values, dtype._numpy)


def unary(
    name: str,
    reference: Function,
    dtypes: Dtypes = ALL,
    *,
    domain: Domain = (None, None),
    special: bool | Dtypes = True,
    kwargs: Sequence[Mapping[str, Any]] = ({},),
    more: Samples | None = None,
    **fields: Any,
) -> OpInfo:
    """An op of one tensor.

    Random values lie in `domain`. `special_values` are tried as well, in all dtypes or those given.
    Each mapping in `kwargs` is tried, and `more` adds samples. The `fields` are `OpInfo`'s.
    """

    def samples(make: Maker) -> Iterator[Sample]:
        values = functools.partial(make, low=domain[0], high=domain[1])
        for options in kwargs:
            yield Sample(values((3, 7)), **options)
        yield from more(make) if more else ()
        yield Sample(values(()), **kwargs[0])
        yield Sample(values((0, 3)), **kwargs[0])
        if _is_chosen(make.dtype, special):
            for options in kwargs:
                yield Sample(make.of(special_values(make.dtype)), **options).values_only()

    return OpInfo(name, samples, reference, dtypes, **fields)


def binary(
    name: str,
    reference: Function,
    dtypes: Dtypes = ALL,
    *,
    domain: Domain = (None, None),
    other_domain: Domain | None = None,
    nonzero_other: bool = False,
    scalars: bool = True,
    mixed: bool = True,
    special: bool | Dtypes = True,
    kwargs: Sequence[Mapping[str, Any]] = ({},),
    more: Samples | None = None,
    **fields: Any,
) -> OpInfo:
    """An op of two tensors that broadcast. See `unary`.

    The second operand lies in `other_domain` if there is one, and is no integer zero with
    `nonzero_other`. It is also a Python number with `scalars`, and of another dtype with `mixed`.
    """
    low, high = other_domain or domain

    def samples(make: Maker) -> Iterator[Sample]:
        left = functools.partial(make, low=domain[0], high=domain[1])
        right = functools.partial(make, low=low, high=high, exclude_zero=nonzero_other)
        for options in kwargs:
            yield Sample(left((3, 7)), right((3, 7)), **options)
        yield from more(make) if more else ()
        options = kwargs[0]
        yield Sample(left((3, 1)), right((2, 1, 2)), **options)
        if scalars:
            yield Sample(left((5,)), right(()).item(), **options)
        partner = dt.float32 if make.dtype in WIDE_UNSIGNED else _PARTNERS[make.dtype._category]
        if mixed and partner in dtypes:
            yield Sample(left((2, 3)), right((3,), dtype=partner, constant=True), **options)
        yield Sample(left((4,)), right(()), **options)
        yield Sample(left(()), right(()), **options)
        yield Sample(left((0, 3)), right((3,)), **options)
        if _is_chosen(make.dtype, special):
            values = others = special_values(make.dtype)
            if nonzero_other and not dt.is_inexact(make.dtype):
                others = values[values != 0]
            pairs = np.meshgrid(values, others, indexing="ij")
            for options in kwargs:
                yield Sample(*map(make.of, pairs), **options).values_only()

    return OpInfo(name, samples, reference, dtypes, **fields)


def _is_chosen(dtype: dt.dtype, choice: bool | Dtypes) -> bool:
    return choice if isinstance(choice, bool) else dtype in choice
