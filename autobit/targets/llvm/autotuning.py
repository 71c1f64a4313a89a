"""Whether a program's threads pay, found by trying.

A second core can lose: it may be busy, or share no cache with the first, and on a virtual machine
that changes from minute to minute. The results are the same bits either way.
"""

from __future__ import annotations

import math

_RUNS_PER_TRIAL = 3
_FIRST_INTERVAL, _LONGEST_INTERVAL = 8, 256
_MARGIN, _CLEAR_WIN = 1.2, 1.5


class ThreadTuner:
    """Ask `threaded` before a run, and report its time afterwards."""

    def __init__(self) -> None:
        self.threaded = self._winner = True
        self._interval = self._countdown = _FIRST_INTERVAL
        self._seconds = {True: math.inf, False: math.inf}
        self._losers_seconds, self._setbacks = math.inf, 0

    def report(self, seconds: float) -> None:
        """The countdown's last runs time the winner, and as many after zero time the other way."""
        self._countdown -= 1
        self._setbacks = self._setbacks + 1 if seconds > _MARGIN * self._losers_seconds else 0
        if self._setbacks >= _RUNS_PER_TRIAL:
            # The winner has fallen behind what the other way took, so the trial cannot wait.
            self._countdown = min(self._countdown, _RUNS_PER_TRIAL - 1)
        if self._countdown < _RUNS_PER_TRIAL:
            self._seconds[self.threaded] = min(self._seconds[self.threaded], seconds)
        # A trial of one thread is dear when threads win by much, so it is then short and rare.
        is_clear = self._winner and self._seconds[False] > _CLEAR_WIN * self._seconds[True]
        if self._countdown == 0:
            self.threaded = not self._winner
        elif self._countdown == -_RUNS_PER_TRIAL or (self._countdown < 0 and is_clear):
            self.threaded = self._seconds[True] < self._seconds[False]
            self._losers_seconds, self._setbacks = max(self._seconds.values()), 0
            longer = min((8 if is_clear else 2) * self._interval, _LONGEST_INTERVAL)
            self._interval = longer if self.threaded == self._winner else _FIRST_INTERVAL
            self._winner, self._countdown = self.threaded, self._interval
            self._seconds = {True: math.inf, False: math.inf}
