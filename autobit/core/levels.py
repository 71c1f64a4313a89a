"""What dispatch and the tape know of a transform: that it has a level, and that levels nest."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from autobit.core.modes import intercepted

if TYPE_CHECKING:
    from autobit.tensor import Tensor

_next_number = itertools.count(1).__next__


class Level:
    """One call of `vmap`, or one block of forward mode. A newer level has a higher number.

    The tape may hold a level after its call has returned, so the path of an op looks for levels
    for as long as one exists.
    """

    def __init__(self) -> None:
        intercepted.append(None)
        self.number, self.live = _next_number(), True

    def __del__(self, forget: Callable[[], None] = intercepted.pop) -> None:
        forget()

    def __lt__(self, other: Level) -> bool:
        return self.number < other.number

    def execute(self, op: Any, operands: Sequence[Any], params: dict[str, Any], target: Any) -> Any:
        """Stand in for the layers below: forward mode is above the tape, and `vmap` below it."""
        raise NotImplementedError


class Batch(Protocol):
    """A level of `vmap`, as the batching rule of an op sees it."""

    size: int

    def has(self, x: object) -> bool:
        """Whether `x` differs from sample to sample."""

    def batch_of(self, x: Tensor) -> Tensor:
        """A view of all the samples along a new first dimension, even if they are all one."""

    def aligned(self, x: Any, ndim: int) -> Any:
        """An operand, ready to broadcast against a batch whose samples have `ndim` dimensions."""


def one_further(dims: tuple[int, ...]) -> tuple[int, ...]:
    """Dimensions of a sample, as dimensions of the batch."""
    return tuple([dim + 1 for dim in dims])


def batch_order(order: tuple[int, ...] | None) -> tuple[int, ...] | None:
    """The memory order in which each sample is dense, and has this order."""
    return None if order is None else (0, *one_further(order))
