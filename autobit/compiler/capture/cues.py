"""Work that waits until the running code gives a reason for it."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence


class Cues:
    """A cue is a code object that is about to run, or a (role, word) that such code uses."""

    def __init__(self) -> None:
        self._given: set[Hashable] = set()
        self._waiting: defaultdict[Hashable, list[Callable[[], None]]] = defaultdict(list)

    def give(self, cue: Hashable) -> None:
        self._given.add(cue)
        for action in self._waiting.pop(cue, ()):
            action()

    def give_words(self, role: str, words: Iterable[Hashable]) -> None:
        for word in words:
            self.give((role, word))

    def on_first(self, cues: Sequence[Hashable], action: Callable[[], None]) -> None:
        """Act once, as soon as any of these cues has been given."""
        if not self._given.isdisjoint(cues):
            action()
            return
        once = functools.cache(action)
        for cue in cues:
            self._waiting[cue].append(once)
