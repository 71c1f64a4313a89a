"""The functions that NumPy lacks, for arrays and symbols alike. Only arrays need SciPy."""

from __future__ import annotations

from typing import Any

from autobit.core import libraries
from autobit.ir.scalar.expression import LOWERINGS, NotLowered, Symbol


def _apply(name: str, x: Any) -> Any:
    if not isinstance(x, Symbol):
        return getattr(libraries.scipy_special(), name)(x)
    build = LOWERINGS.get((name, x.dtype.kind))
    if build is None:
        raise NotLowered(f"{name} of {x.dtype}")
    return build(x)


def erf(x: Any) -> Any:
    return _apply("erf", x)


def erfc(x: Any) -> Any:
    return _apply("erfc", x)
