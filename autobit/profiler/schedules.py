"""Choosing which steps of a loop a profile records."""

from __future__ import annotations

import enum
from collections.abc import Callable


class ProfilerAction(enum.Enum):
    """What a schedule asks for in a step. The last two record it."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps, cycles that pass over `wait + warmup` steps and record `active`.

    There are `repeat` cycles, or no end to them if it is 0.
    """
    if min(wait, warmup, repeat, skip_first) < 0 or active < 1:
        raise AssertionError(
            f"schedule: got {wait=}, {warmup=}, {active=}, {repeat=} and {skip_first=}; "
            "pass no negative count, and at least one active step"
        )
    length = wait + warmup + active

    def action_at(step: int) -> ProfilerAction:
        cycle, place = divmod(step - skip_first, length)
        if cycle < 0 or 0 < repeat <= cycle or place < wait:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if place < length - 1 else ProfilerAction.RECORD_AND_SAVE

    return action_at
