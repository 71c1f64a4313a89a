"""The elementary functions: vector code where there is some, and the C library for the rest."""

from __future__ import annotations

from functools import partial

from autobit.ir.scalar import complex_math, exponential, logarithm, trigonometric  # noqa: F401
from autobit.ir.scalar.expression import libm, lowers

for _ufunc, _name in [("arcsinh", "asinh"), ("arccosh", "acosh"), ("fmod", "fmod")]:
    lowers(_ufunc, "f")(partial(libm, _name))
