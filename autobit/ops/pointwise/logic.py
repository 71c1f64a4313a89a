"""Logic on truth values, and the bits and divisors of integers."""

from __future__ import annotations

import numpy as np

from autobit.ops.copies.writes import in_place
from autobit.ops.pointwise.comparison import PREDICATE
from autobit.ops.pointwise.kind import Typing, binary, operator, unary

__all__ = [
    "bitwise_and",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "gcd",
    "gcd_",
    "lcm",
    "lcm_",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
]

_BITWISE = Typing("bi", remedy="use the logical_ op, or convert it with .long() or .bool()")
_WHOLE = Typing("i", remedy="convert it with .long()")

logical_not = unary("logical_not", "Where `input` is zero.", np.logical_not, PREDICATE)
logical_and = binary("logical_and", "Where both are nonzero.", np.logical_and, PREDICATE)
logical_or = binary("logical_or", "Where either is nonzero.", np.logical_or, PREDICATE)
logical_xor = binary("logical_xor", "Where exactly one is nonzero.", np.logical_xor, PREDICATE)

bitwise_not = unary("bitwise_not", "`~input`: every bit flipped.", np.invert, _BITWISE)
bitwise_and = binary("bitwise_and", "`input & other`.", np.bitwise_and, _BITWISE)
bitwise_or = binary("bitwise_or", "`input | other`.", np.bitwise_or, _BITWISE)
bitwise_xor = binary("bitwise_xor", "`input ^ other`.", np.bitwise_xor, _BITWISE)
bitwise_left_shift = binary("bitwise_left_shift", "`input << other`.", np.left_shift, _WHOLE)
bitwise_right_shift = binary(
    "bitwise_right_shift", "`input >> other`, which keeps the sign.", np.right_shift, _WHOLE
)

gcd = binary("gcd", "The greatest common divisor. That of two zeros is 0.", np.gcd, _WHOLE)
lcm = binary("lcm", "The least common multiple, which is 0 if either is.", np.lcm, _WHOLE)
gcd_ = in_place(gcd)
lcm_ = in_place(lcm)


class Methods:
    bitwise_and = bitwise_and
    bitwise_and_ = in_place(bitwise_and)
    bitwise_left_shift = bitwise_left_shift
    bitwise_left_shift_ = in_place(bitwise_left_shift)
    bitwise_not = bitwise_not
    bitwise_not_ = in_place(bitwise_not)
    bitwise_or = bitwise_or
    bitwise_or_ = in_place(bitwise_or)
    bitwise_right_shift = bitwise_right_shift
    bitwise_right_shift_ = in_place(bitwise_right_shift)
    bitwise_xor = bitwise_xor
    bitwise_xor_ = in_place(bitwise_xor)
    gcd, gcd_ = gcd, gcd_
    lcm, lcm_ = lcm, lcm_
    logical_and = logical_and
    logical_and_ = in_place(logical_and)
    logical_not = logical_not
    logical_not_ = in_place(logical_not)
    logical_or = logical_or
    logical_or_ = in_place(logical_or)
    logical_xor = logical_xor
    logical_xor_ = in_place(logical_xor)

    __invert__ = bitwise_not
    __and__ = __rand__ = operator(bitwise_and)
    __iand__ = operator(bitwise_and_)
    __or__ = __ror__ = operator(bitwise_or)
    __ior__ = operator(bitwise_or_)
    __xor__ = __rxor__ = operator(bitwise_xor)
    __ixor__ = operator(bitwise_xor_)
    __lshift__ = operator(bitwise_left_shift)
    __rlshift__ = operator(bitwise_left_shift, reflected=True)
    __ilshift__ = operator(bitwise_left_shift_)
    __rshift__ = operator(bitwise_right_shift)
    __rrshift__ = operator(bitwise_right_shift, reflected=True)
    __irshift__ = operator(bitwise_right_shift_)
