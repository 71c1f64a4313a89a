"""Work that waits until the running code gives a reason for it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence


class Triggers:
    """A trigger is a code object that is about to run, or a (role, word) that such code uses."""

    def __init__(self) -> None:
        self._fired: set[Hashable] = set()
        # Each action is in a box of its own, which its triggers share and the first one empties.
        self._waiting: defaultdict[Hashable, list[list[Callable[[], None]]]] = defaultdict(list)

    def fire(self, trigger: Hashable) -> None:
        self._fired.add(trigger)
        for box in self._waiting.pop(trigger, ()):
            if box:
                box.pop()()

    def fire_words(self, role: str, words: Iterable[Hashable]) -> None:
        for word in words:
            self.fire((role, word))

    def on_first(self, triggers: Sequence[Hashable], action: Callable[[], None]) -> None:
        """Act once, as soon as any of these triggers has fired."""
        if not self._fired.isdisjoint(triggers):
            action()
            return
        box = [action]
        for trigger in triggers:
            self._waiting[trigger].append(box)
