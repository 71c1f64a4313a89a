"""What is decided once for each pattern of dtypes, shapes, strides and bits."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from autobit.core import deferring
from autobit.core.layout import Shape
from autobit.core.loading import on_first_need
from autobit.core.system import SYSTEM
from autobit.ir.scalar.expression import NotLowered

Plan = TypeVar("Plan")

PLANS: dict[Any, Any] = {}
_MOST_PLANS = 8192
deferring.when_hope_changes.append(PLANS.clear)

# From this many elements on, a generated loop repays its compilation.
_LARGE = _large = 4096
# The same while the stream may soon take the op over; see `deferring.expects_fusing`.
_HUGE = 1 << 16
MOST_WITHOUT_NUMBA = 1 << 22  # which takes half a second to start


class _Planning(threading.local):
    numpy_only = False
    # Whether the plan that is being made is for a large op, which NumPy alone does otherwise.
    is_large = False


_planning = _Planning()
_numpy_only_threads: list[None] = []  # an entry for each such thread
SYSTEM.at_fork(after_in_child=_numpy_only_threads.clear)


def remember(key: Any, plan: Plan) -> Plan:
    if len(PLANS) >= _MOST_PLANS:
        PLANS.clear()
    if not (_planning.is_large and _numpy_only_threads):
        PLANS[key] = plan
    _planning.is_large = False
    return plan


def is_large(shape: Shape) -> bool:
    return math.prod(shape) >= _large


def can_wait(shape: Shape, most: int = _HUGE) -> bool:
    """Whether an op of this size should make do, for now, with what needs no compiling.

    If so, it must call `deferring.note_waiting` whenever it runs.
    """
    return _large == _LARGE and math.prod(shape) < most and deferring.expects_fusing()


def waits_once(shape: Shape, most: int = _HUGE) -> bool:
    """`can_wait`, for an op that asks each time that it runs."""
    if waits := can_wait(shape, most):
        deferring.note_waiting(math.prod(shape))
    return waits


def repays_compiling(shape: Shape) -> bool:
    return is_large(shape) and not _planning.numpy_only


@contextmanager
def without_compiling() -> Iterator[None]:
    """Have this thread make do with NumPy, for ops that will not be run this way again.

    It does so even where a loop exists, or its rounding would depend on what has run before.
    """
    before, _planning.numpy_only = _planning.numpy_only, True
    _numpy_only_threads.append(None)
    try:
        PLANS.clear()
        yield
    finally:
        _planning.numpy_only = before
        del _numpy_only_threads[-1:]


def generated(shape: Shape, make: Callable[[], Plan]) -> Plan | None:
    """What `make` generates for an op of this size, or None where NumPy should do the work."""
    _planning.is_large = is_large(shape)
    try:
        return make() if repays_compiling(shape) else None
    except NotLowered:
        return None


@on_first_need
def _loop_class() -> Any:
    from autobit.targets.llvm.eager import Loop  # loads LLVM

    return Loop


def generated_loop(shape: Shape, *description: Any, repeats: int = 1) -> Any:
    """A `llvm.eager.Loop` or None. An op that `repeats` repays compiling when smaller."""
    return generated((repeats, *shape), lambda: _loop_class()(shape, *description))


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
