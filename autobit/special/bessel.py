"""Bessel functions other than the modified ones of the first kind, and Airy's function."""

from __future__ import annotations

import numpy as np

from autobit.ops.pointwise.bessel import BesselFamily
from autobit.ops.pointwise.kind import REAL_FLOATING, Pointwise, Unary, unary
from autobit.ops.pointwise.trigonometry import sine_ratio, sine_ratio_slope
from autobit.targets.numpy.special import scipy_special

_J = BesselFamily("jv", 0.5, -0.5)
bessel_j0 = _J.member("bessel_j0", "Bessel's function of the first kind, of order 0.", 0, "j0")
bessel_j1 = _J.member("bessel_j1", "Bessel's function of the first kind, of order 1.", 1, "j1")

_Y = BesselFamily("yv", 0.5, -0.5)
bessel_y0 = _Y.member("bessel_y0", "Bessel's function of the second kind, of order 0.", 0, "y0")
bessel_y1 = _Y.member("bessel_y1", "Bessel's function of the second kind, of order 1.", 1, "y1")

_K = BesselFamily("kv", -0.5, -0.5)
modified_bessel_k0 = _K.member(
    "modified_bessel_k0", "The modified Bessel function of the second kind, of order 0.", 0, "k0"
)
modified_bessel_k1 = _K.member(
    "modified_bessel_k1", "The modified Bessel function of the second kind, of order 1.", 1, "k1"
)

_SCALED_K = BesselFamily("kve", -0.5, -0.5, growth=1)
scaled_modified_bessel_k0 = _SCALED_K.member(
    "scaled_modified_bessel_k0", "`exp(input) * modified_bessel_k0(input)`.", 0, "k0e"
)
scaled_modified_bessel_k1 = _SCALED_K.member(
    "scaled_modified_bessel_k1", "`exp(input) * modified_bessel_k1(input)`.", 1, "k1e"
)

spherical_bessel_j0 = unary(
    "spherical_bessel_j0",
    "`sin(input) / input`: 1 at zero, and 0 at the infinities.",
    lambda x: np.where(np.isinf(x), 0, sine_ratio(x)),
    REAL_FLOATING,
    sine_ratio_slope,
)

_AIRY_SLOPE = Pointwise(
    "airy_ai_slope", lambda x: scipy_special.airy(x)[1], REAL_FLOATING, lambda x: x * airy_ai(x)
)
airy_ai: Unary = unary(
    "airy_ai",
    "The solution of `f'' = x * f` that decays to the right.",
    # SciPy gives up far to the right, long after the function has underflowed.
    lambda x: np.where(x > 1e3, 0, scipy_special.airy(x)[0]),
    REAL_FLOATING,
    lambda x: _AIRY_SLOPE(x),
)
