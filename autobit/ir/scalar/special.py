"""The functions that NumPy lacks, for arrays and symbols alike. Only arrays need SciPy."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from autobit.core import libraries
from autobit.ir.scalar.expression import LOWERINGS, NotLowered, Symbol


class _Probe(np.ndarray):
    pass


class _Reached(Exception):
    pass


def needs_scipy(formula: Callable[..., Any], dtypes: Iterable[np.dtype[Any]]) -> bool:
    """Whether a formula calls one of these functions. It does not load SciPy to find out."""
    try:
        formula(*[np.empty(0, dtype).view(_Probe) for dtype in dtypes])
    except _Reached:
        return True
    return False


def _apply(name: str, x: Any) -> Any:
    if type(x) is _Probe:
        raise _Reached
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
