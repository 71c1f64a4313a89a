"""Python that must run on every call, even when the ops around it are replayed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core.layout import Array
from autobit.dispatch import Op

if TYPE_CHECKING:
    from autobit.tensor import Tensor


def _evaluate(
    *values: Array,
    function: Callable[..., Iterable[float] | None],
    pure: bool,
    steps_left: Any = None,
) -> tuple[Array, ...]:
    numbers = function(*[x.item() for x in values])
    return tuple([np.array(float(number)) for number in numbers or ()])


CALLBACK = Op("callback", _evaluate, (), repeatable=False)


def live_numbers(function: Callable[[], Iterable[float]]) -> tuple[Tensor, ...]:
    """What a function with no side effect returns on each call, as 0-dim float64 tensors."""
    return CALLBACK.results(function=function, pure=True)


def on_every_call(
    function: Callable[..., None], *scalars: Tensor, steps_left: Callable[[], float]
) -> None:
    """Run a function that changes Python state. It gets the values of `scalars`, and no tensor.

    `steps_left` tells how often it can still run without an error, which a replay cannot take back.
    """
    CALLBACK.results(*scalars, function=function, pure=False, steps_left=steps_left)
