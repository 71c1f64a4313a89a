"""The sequences of calls that have been seen."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autobit.stream.entries import Entry

Key = tuple[Any, ...]


class Step:
    """A call, known by its key and by all the calls before it in its trace."""

    __slots__ = (
        "changing",
        "children",
        "depth",
        "entry",
        "goes_on",
        "has_tape",
        "head",
        "heat",
        "input_count",
        "is_cut",
        "is_live",
        "is_refused",
        "is_ripe",
        "is_ripe_end",
        "is_skipped",
        "key",
        "last_seen",
        "matchers",
        "may_go_on",
        "misfortune",
        "parent",
        "rest",
        "result_count",
        "weight",
    )  # fmt: skip

    def __init__(self, parent: Step | None, key: Key, has_tape: bool = False) -> None:
        self.parent, self.key, self.has_tape = parent, key, has_tape
        self.children: dict[Key, Step] = {}
        self.matchers: dict[Any, Callable[..., Any]] = {}  # of live children, by their function
        # The keys of children, less their numbers, whose numbers have been seen to change.
        self.changing: frozenset[Key] = frozenset()
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.head: Step = parent.head if parent is not None and parent.depth else self
        # How many tensors have come from outside by the end of this call, and how many were made.
        self.input_count = self.result_count = 0
        self.entry: Entry | None = None
        self.is_cut = False  # the call belongs at the start of another trace
        self.is_refused = False  # it cannot be deferred
        self.is_skipped = False  # a trace that starts with it is too small to repay watching
        self.is_ripe = False  # it leads to an end that is worth compiling
        self.is_live = False  # it is deferred
        # Of the traces that end here; see `policy.py`.
        self.may_go_on = self.goes_on = self.is_ripe_end = False
        self.heat, self.weight, self.last_seen = 0.0, 0, (0, 0)
        # Of the traces that start here.
        self.misfortune, self.rest = 0.0, 0

    def back_to(self, depth: int) -> Iterator[Step]:
        """This step and those before it, the newest first, but for the first `depth`."""
        step: Any = self
        while step.depth > depth:
            yield step
            step = step.parent

    def entries(self, after: int = 0) -> list[Entry]:
        """Of the recorded path to here, in order."""
        return [step.entry for step in self.back_to(after) if step.entry][::-1]

    def prune(self) -> int:
        """Forget the steps below that lead to nothing ripe, and count those that stay."""
        kept = [self]
        for step in kept:
            step.children = {key: x for key, x in step.children.items() if x.is_ripe or x.is_cut}
            kept += step.children.values()
        return len(kept)
