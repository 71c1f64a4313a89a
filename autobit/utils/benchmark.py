"""Timing a statement."""

from __future__ import annotations

import dataclasses
import textwrap
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

from autobit.core.deferring import catch_up
from autobit.core.loading import load_module
from autobit.core.threads import get_num_threads, set_num_threads

__all__ = ["Measurement", "Timer"]

__capture__ = "outside"  # see Note [What a package reads]

# Reading the clock is a small part of a block that lasts so many seconds.
_SHORTEST_BLOCK = 0.002


@dataclasses.dataclass(repr=False)
class Measurement:
    """The seconds of some blocks, in each of which a statement ran `number_per_run` times."""

    number_per_run: int
    raw_times: list[float]
    title: str
    num_threads: int

    @property
    def times(self) -> list[float]:
        """The seconds of one run, in each block."""
        return [seconds / self.number_per_run for seconds in self.raw_times]

    @property
    def mean(self) -> float:
        """The mean of `times`."""
        return float(np.mean(self.times))

    @property
    def median(self) -> float:
        """The median of `times`."""
        return float(np.median(self.times))

    @property
    def iqr(self) -> float:
        """The distance between the quartiles of `times`."""
        return float(np.ptp(np.percentile(self.times, [25, 75])))

    def __repr__(self) -> str:
        return (
            f"{self.title}\n  median {self.median * 1e6:,.2f} us, IQR {self.iqr * 1e6:,.2f} us\n"
            f"  {len(self.raw_times)} x {self.number_per_run} runs, threads: {self.num_threads}"
        )


class Timer:
    """`timeit.Timer` with a warm-up and a number of threads. The statement may name `torch`.

    Work that has been deferred is done before the clock is read.
    """

    def __init__(
        self,
        stmt: str = "pass",
        setup: str = "pass",
        *,
        timer: Callable[[], float] = timeit.default_timer,
        globals: dict[str, Any] | None = None,
        label: str | None = None,
        sub_label: str | None = None,
        description: str | None = None,
        env: str | None = None,
        num_threads: int = 1,
    ) -> None:
        def clock() -> float:
            catch_up()
            return timer()

        names = {"torch": load_module("autobit"), **(globals or {})}
        stmt, setup = textwrap.dedent(stmt).strip(), textwrap.dedent(setup).strip()
        self._timer, self._num_threads = timeit.Timer(stmt, setup, clock, names), num_threads
        self._title = ": ".join(filter(None, [label or stmt, sub_label, description, env]))

    def _seconds(self, number: int) -> float:
        before = get_num_threads()
        try:
            set_num_threads(self._num_threads)
            return max(self._timer.timeit(number), 1e-9)
        finally:
            set_num_threads(before)

    def timeit(self, number: int = 1_000_000) -> Measurement:
        """One block of so many runs."""
        self._seconds(max(number // 100, 2))
        return Measurement(number, [self._seconds(number)], self._title, self._num_threads)

    def blocked_autorange(
        self, callback: Callable[[int, float], object] | None = None, min_run_time: float = 0.2
    ) -> Measurement:
        """Short blocks, until `min_run_time` has passed. `callback(runs, seconds)` sees each."""
        number, total = 1, 0.0
        blocks: list[float] = []
        self._seconds(2)
        while self._seconds(number) < _SHORTEST_BLOCK:
            number *= 10
        while not blocks or total < min_run_time:
            blocks.append(self._seconds(number))
            total += blocks[-1]
            if callback is not None:
                callback(number, blocks[-1])
        return Measurement(number, blocks, self._title, self._num_threads)
