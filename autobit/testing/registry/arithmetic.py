"""The four operations, and their fused forms."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes as dt
from autobit.testing.opinfo import INEXACT, NUMERIC, ErrorInput, Maker, OpInfo, Sample
from autobit.testing.pointwise import binary, unary
from autobit.testing.registry.rounding import REAL_NUMBERS, divided_by_zero, truncated_quotient


def _add(x: Any, y: Any, alpha: Any = 1) -> Any:
    return x + y if alpha == 1 else x + alpha * y


def _scaled(make: Maker) -> Iterator[Sample]:
    alpha = 0.5 - 2j if make.dtype.is_complex else -1.5 if make.dtype.is_floating_point else 3
    yield Sample(make((2, 3)), make((3,)), alpha=alpha)


def _add_errors(make: Maker) -> Iterator[ErrorInput]:
    whole = make((2,), dtype=dt.int32)
    yield ErrorInput(Sample(make((2,)), make((3,))), match="do not broadcast")
    yield ErrorInput(Sample(whole, whole, alpha=1.0), match="cannot scale")
    yield ErrorInput(Sample(make((2,)), make((2,)), alpha=1j), match="cannot scale")
    yield ErrorInput(Sample(make((2,)), [1, 2]), TypeError, "got list")


def _sub_errors(make: Maker) -> Iterator[ErrorInput]:
    yield from _add_errors(make)
    yield ErrorInput(Sample(make((2,)), make.mask((2,))), match="with a bool")
    yield ErrorInput(Sample(make.mask((2,)), 1, alpha=2), match="with a bool")


def _div_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2,)), 2, rounding_mode="ceil"), match="rounding_mode")
    for error in divided_by_zero(make):
        yield error._replace(sample=Sample(*error.sample.args, rounding_mode="trunc"))


def _refuses_bool(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make.mask((2,))), match="bool")


def _triples(make: Maker) -> Iterator[Sample]:
    value = 0.5 - 2j if make.dtype.is_complex else 3
    yield Sample(make((2, 3)), make((3,)), make((2, 1), low=1), value=value)
    yield Sample(make(()), make(()), make((), low=1))
    yield Sample(make((0, 3)), make((3,)), make((1,), low=1))


def _addcdiv_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2,)), make.index(2, 5), make.index(2, 5)), match="two things")


def _lerp_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)), make((3,)), make((2, 1)))
    yield Sample(make((4,)), make((4,)), 0.25)
    yield Sample(make(()), make(()), 1)


def _lerp_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2,)), make((2,), dtype=dt.float64), 0.5), match="but end is")


_DIVISOR: dict[str, Any] = {"other_domain": (0.5, 4), "nonzero_other": True}

OPINFOS = [
    binary("add", _add, aliases=("__add__",), errors=_add_errors),
    OpInfo(
        "add",
        _scaled,
        _add,
        NUMERIC,
        variant="alpha",
        range_limits={"float32 largest values": "alpha * other is a term of a sum, and must fit"},
    ),
    binary(
        "sub",
        lambda x, y, alpha=1: x - alpha * y,
        NUMERIC,
        more=_scaled,
        aliases=("subtract",),
        errors=_sub_errors,
    ),
    binary("rsub", lambda x, y, alpha=1: y - alpha * x, NUMERIC, more=_scaled),
    binary("mul", np.multiply, aliases=("multiply", "__mul__", "__rmul__")),
    binary("div", np.divide, aliases=("divide", "__truediv__"), errors=_div_errors, **_DIVISOR),
    binary("true_divide", np.divide, special=False, **_DIVISOR),
    binary(
        "div",
        lambda x, y, rounding_mode: (
            np.floor_divide(x, y) if rounding_mode == "floor" else truncated_quotient(x, y)
        ),
        REAL_NUMBERS,
        variant="rounded",
        nonzero_other=True,
        kwargs=({"rounding_mode": "trunc"}, {"rounding_mode": "floor"}),
    ),
    binary("__radd__", _add, special=False),
    binary("__sub__", np.subtract, NUMERIC, special=False),
    binary("__rsub__", lambda x, y: y - x, NUMERIC, special=False),
    binary("__rtruediv__", lambda x, y: y / x, INEXACT, domain=(0.5, 4), special=False),
    unary(
        "neg",
        np.negative,
        NUMERIC,
        aliases=("negative", "__neg__"),
        errors=_refuses_bool,
        signed_zeros=True,
    ),
    unary(
        "positive", np.positive, NUMERIC, aliases=("__pos__",), errors=_refuses_bool, view="always"
    ),
    unary("reciprocal", lambda x: 1 / x, domain=(0.5, 4)),
    OpInfo("addcmul", _triples, lambda x, a, b, value=1: x + value * a * b, NUMERIC),
    OpInfo(
        "addcdiv",
        _triples,
        lambda x, a, b, value=1: x + value * a / b,
        INEXACT,
        errors=_addcdiv_errors,
    ),
    OpInfo("lerp", _lerp_samples, lambda x, y, w: x + w * (y - x), INEXACT, errors=_lerp_errors),
]
