"""What dispatch and the tape know of a transform: that it has a level, and that levels nest."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from autobit.core.modes import intercepted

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
