"""SciPy's special functions, for the formulas of pointwise ops. SciPy loads on first need."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autobit.core import libraries
from autobit.ir.scalar.expression import NotLowered, Symbol


class _SpecialFunctions:
    """`scipy.special`, whose functions keep a formula out of the generated loops."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def evaluate(*operands: Any) -> Any:
            if any(isinstance(x, Symbol) for x in operands):
                raise NotLowered(name)
            return getattr(libraries.scipy_special(), name)(*operands)

        return evaluate


scipy_special = _SpecialFunctions()
