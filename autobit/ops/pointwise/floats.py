"""Floating-point numbers as a mantissa and an exponent, and their neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.layout import Layout
from autobit.dispatch import Op, Operands
from autobit.ir.scalar.expression import make_complex
from autobit.ops.copies.writes import Out, compute, deliver_all, in_place
from autobit.ops.pointwise.elementary import LN2
from autobit.ops.pointwise.kind import FLOATING, Pointwise, Typing, binary, conjugate
from autobit.ops.pointwise.shared_rules import flat

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["frexp", "ldexp", "ldexp_", "nextafter"]

# Scaling by 2 to this power takes every nonzero double out of range.
_EXPONENT_REACH = 4096


class Decomposed(NamedTuple):
    """Numbers as `mantissa * 2 ** exponent`."""

    mantissa: Tensor
    exponent: Tensor


def _scaled(x: Any, y: Any) -> Any:
    # The whole part of the power goes straight to the exponent, so that it cannot overflow alone.
    whole = np.where(np.isfinite(y.real), np.trunc(y.real), 0)
    shift = np.minimum(np.maximum(whole, -_EXPONENT_REACH), _EXPONENT_REACH).astype(np.int32)
    rest = np.where(y == whole, x, x * np.exp2(y - whole))
    if x.dtype.kind == "c":
        return make_complex(np.ldexp(rest.real, shift), np.ldexp(rest.imag, shift))
    return np.ldexp(rest, shift)


LDEXP: Pointwise = Pointwise(
    "ldexp", _scaled, FLOATING, lambda grad, y: LDEXP(grad, conjugate(y)), lambda out: out * LN2
)


def ldexp(input: Tensor, other: Tensor, *, out: Out = None) -> Tensor:
    """`input * 2 ** other`, which is exact for whole powers."""
    layout_of("ldexp", input)
    layout_of("ldexp", other)
    return compute(LDEXP, out, input, other)


def _frexp_shape(x: Layout) -> tuple[Layout, ...]:
    return tuple([Layout.dense(dtype, x.shape, x.order) for dtype in (x.dtype, np.dtype(np.int32))])


FREXP = Op(
    "frexp",
    np.frexp,
    [lambda grad, out: LDEXP(grad[0], -out[1])],
    operands=["x"],
    shape=_frexp_shape,
    can_fail=False,
    core_dims=0,
)


def frexp(input: Tensor, *, out: Sequence[Tensor] | None = None) -> Decomposed:
    """`(mantissa, exponent)`: magnitudes in [0.5, 1), and int32 powers of 2. `ldexp` undoes it."""
    if layout_of("frexp", input).kind != "f":
        raise RuntimeError(f"frexp: got {input._dtype}; pass a floating-point tensor")
    return Decomposed(*deliver_all("frexp", FREXP.results(input), out))


class _Unwidened(Typing):
    """Keeps float16, whose neighbours are not those of float32."""

    def apply(self, op: str, operands: Operands) -> tuple[list[np.dtype[Any]], dtypes.dtype]:
        result = super().apply(op, operands)[1]
        return [result._numpy] * len(operands), result


nextafter = binary(
    "nextafter",
    "The number next to `input` in the direction of `other`.",
    lambda x, y: np.where(x == y, y, np.nextafter(x, y)),
    _Unwidened("f"),
    lambda grad, x, y: grad.masked_fill(x == y, 0),
    flat,
)
ldexp_ = in_place(ldexp)


class Methods:
    frexp = frexp
    ldexp, ldexp_ = ldexp, ldexp_
    nextafter, nextafter_ = nextafter, in_place(nextafter)
