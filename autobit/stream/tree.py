"""The sequences of calls that have been seen."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autobit.core.patterns import Pattern
    from autobit.core.symbols import Sizes
    from autobit.stream.entries import Entry

Key = tuple[Any, ...]


@dataclass(eq=False, repr=False, slots=True)
class Step:
    """A call, known by its key and by all the calls before it in its trace."""

    parent: Step | None
    key: Key
    has_tape: bool = False
    has_pass: bool = False  # a backward one
    depth: int = 0
    head: Step = field(init=False)  # the first step of its trace
    children: dict[Key, Step] = field(default_factory=dict)
    # Of the live children, by their function; see `matchers.py`.
    matchers: dict[Any, Callable[..., Any]] = field(default_factory=dict)
    # The keys of children, less their numbers, whose numbers have been seen to change.
    changing: frozenset[Key] = frozenset()
    opens: frozenset[Any] = frozenset()  # the functions among those that are no ops

    # See `sizes.py`. The key has the symbols of the pattern, if there is one.
    pattern: Pattern | None = None
    seen_key: Key = ()  # at first sight, with the sizes by the end of the call
    seen_sizes: Sizes = ()
    size_count: int = 0
    exact_sizes: Sizes = ()
    is_pinned: bool = False  # only its exact variants can be recorded
    variant: Step | None = None
    # Functions whose sizes fit no pattern here. They run at once, unless they need the trace.
    scattered: frozenset[Any] = frozenset()
    general: dict[Key, list[Step]] = field(default_factory=dict)  # children, by their blank keys

    # By the end of this call: the tensors that have come from outside, their bytes, and the others.
    input_count: int = 0
    input_bytes: int = 0
    result_count: int = 0
    node_count: int = 0
    elements: int = 0  # of the operands of all its calls

    site: Any = None  # see `loops.py`
    entry: Entry | None = None
    is_cut: bool = False  # the call belongs at the start of another trace
    # A child for each function that is always cut here, and so with no look at its arguments.
    cuts: dict[Any, Step] | None = None
    is_refused: bool = False  # it cannot be deferred
    is_skipped: bool = False  # a trace that starts with it is too small to repay watching
    is_ripe: bool = False  # it leads to an end that is worth compiling
    is_live: bool = False  # it is deferred
    takes_numbers: bool = False  # for some of its tensors, by a matcher of its own

    # Of the traces that end here; see `policy.py`.
    may_go_on: bool = False
    goes_on: bool = False
    joins: int = 0  # how many of the next reads are likely to come before the same backward pass
    is_ripe_end: bool = False
    heat: float = 0
    weight: int = 0
    visits: int = 0
    fused_runs: int = 0
    last_seen: tuple[int, int, int, int] = (0, 0, 0, 0)
    first_pass: int = 0  # how many backward passes had come before the first visit
    # Of the traces that start here.
    follows_a_top: bool = False  # see `loops.py`
    misfortune: float = 0
    rest: int = 0

    def __post_init__(self) -> None:
        parent = self.parent
        self.depth = 0 if parent is None else parent.depth + 1
        self.head = parent.head if parent is not None and parent.depth else self
        if parent is not None:
            self.size_count = parent.size_count + len(self.pattern.sources if self.pattern else ())
            self.exact_sizes = parent.exact_sizes

    @property
    def is_general(self) -> bool:
        """Whether it serves many sizes."""
        return bool(self.size_count) and not self.exact_sizes

    @property
    def identity(self) -> Any:
        """What tells its work from that of any other child of a step like its parent."""
        if not self.size_count:
            return self.key
        text, guards = self.pattern and self.pattern.text, self.entry and self.entry.guards
        return self.seen_key, text, self.exact_sizes, guards

    def back_to(self, depth: int) -> Iterator[Step]:
        """This step and those before it, the newest first, but for the first `depth`."""
        step: Any = self
        while step.depth > depth:
            yield step
            step = step.parent

    def children_of(self, function: Any) -> list[Step]:
        return [x for x in self.children.values() if x.key[0] is function]

    def entries(self, after: int = 0) -> list[Entry]:
        """Of the recorded path to here, in order."""
        return [step.entry for step in self.back_to(after) if step.entry][::-1]

    def prune(self) -> int:
        """Forget the steps below that lead to nothing ripe, and count those that stay."""
        kept = [self]
        for step in kept:
            step.children = {key: x for key, x in step.children.items() if x.is_ripe or x.is_cut}
            step.general = {
                blank: left
                for blank, steps in step.general.items()
                if (left := [x for x in steps if x.is_ripe or x.is_cut or x.variant or x.is_pinned])
            }
            kept += step.children.values()
        return len(kept)
