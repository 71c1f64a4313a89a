"""Logic on truth values and on bits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes as dt
from autobit.testing.opinfo import ALL, BOOL, INTEGERS, ErrorInput, Maker, Sample
from autobit.testing.pointwise import binary, unary

_BITS = BOOL + INTEGERS
_COUNTS: dict[str, Any] = {"domain": (0, 7), "special": False}


def _not_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2,), dtype=dt.float32)), match="float32")


def _and_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2,)), 0.5), match="float32")


OPINFOS = [
    unary("logical_not", np.logical_not),
    binary("logical_and", np.logical_and),
    binary("logical_or", np.logical_or),
    binary("logical_xor", np.logical_xor),
    unary("bitwise_not", np.invert, _BITS, aliases=("__invert__",), errors=_not_errors),
    binary(
        "bitwise_and", np.bitwise_and, _BITS, aliases=("__and__", "__rand__"), errors=_and_errors
    ),
    binary("bitwise_or", np.bitwise_or, _BITS, aliases=("__or__", "__ror__")),
    binary("bitwise_xor", np.bitwise_xor, _BITS, aliases=("__xor__", "__rxor__")),
    binary("bitwise_left_shift", np.left_shift, INTEGERS, aliases=("__lshift__",)),
    binary("bitwise_right_shift", np.right_shift, INTEGERS, aliases=("__rshift__",)),
    binary("__rlshift__", lambda x, y: y << x, INTEGERS, **_COUNTS),
    binary("__rrshift__", lambda x, y: y >> x, INTEGERS, **_COUNTS),
    binary("gcd", np.gcd, INTEGERS, eager_in=ALL),
    binary("lcm", np.lcm, INTEGERS, special=False, eager_in=ALL),
]
