"""What is decided once for each pattern of dtypes, shapes, strides and bits."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from autobit.codegen.expression import NotLowered
from autobit.core.layout import Shape

Plan = TypeVar("Plan")

PLANS: dict[Any, Any] = {}
_MOST_PLANS = 8192

# From this many elements on, a generated loop repays its compilation.
_large = 4096


def remember(key: Any, plan: Plan) -> Plan:
    if len(PLANS) >= _MOST_PLANS:
        PLANS.clear()
    PLANS[key] = plan
    return plan


def is_large(shape: Shape) -> bool:
    return math.prod(shape) >= _large


def generated_loop(shape: Shape, *description: Any) -> Any:
    """A `codegen.launch.Loop`, or None where NumPy should do the work."""
    if not is_large(shape):
        return None
    from autobit.codegen.launch import Loop  # loads LLVM

    try:
        return Loop(shape, *description)
    except NotLowered:
        return None


@contextmanager
def large_from(elements: int) -> Iterator[None]:
    """Move the line between NumPy and generated loops, so that tests reach both on one input."""
    global _large
    before, _large = _large, max(elements, 1)
    PLANS.clear()
    try:
        yield
    finally:
        _large = before
        PLANS.clear()
