"""Finding the user's own loops on the tape, where their length varies or is very great.

Such a step is never the same trace twice, or is too long to compile. So a trace is cut at the top
of the loop, and the body is compiled once. Its backward pass is in `summaries.py`.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from autobit.core.listeners import users_frame
from autobit.stream.tree import Step
from autobit.tape.nodes import Leaf

# A loop counts as varying once it has been left at so many places. It has at least so many turns.
_EXITS, _TURNS = 3, 4
# A body with fewer calls and nodes is taken several times over, since each trace has its cost.
_LEAST_WORK, _LEAST_BEFORE_ANOTHER_LOOP = 48, 16
_MOST_SITES = 64

Site = tuple[Any, ...]


def site_of(function: Any, tensors: list[Any]) -> Site:
    """The same in each turn of a loop over time, but not in each of a loop over layers."""
    leaves = [id(x) for x in tensors if x._trace is None and type(x._node) is Leaf]
    frame = users_frame()
    return function, frame.f_code, frame.f_lasti, *leaves


class Loops:
    def __init__(self) -> None:
        self.tops: set[Site] = set()
        self.has_news = False  # so what has been learnt of the traces no longer holds
        self.clues = 0  # how often a loop has been seen to be left
        self.is_at_top = False  # the latest trace on the tape was cut there
        self._exits: dict[Site, set[int]] = {}

    def _add(self, site: Site | None) -> None:
        if site is not None and site not in self.tops and len(self.tops) < _MOST_SITES:
            self.tops.add(site)
            self.has_news = True

    def is_body(self, step: Step) -> bool:
        return step.head.site in self.tops or step.head.follows_a_top

    def note_end(self, end: Step) -> None:
        """A loop may begin with calls that are off the tape, and so no part of its body's trace."""
        end.head.follows_a_top |= self.is_at_top
        self.is_at_top = False

    def cuts(self, step: Step, is_too_long: bool) -> bool:
        """Whether a new step, which is on the tape, should end the trace before it."""
        before = step.parent
        if before is None or not before.depth or before.has_pass:
            return False
        siblings = [
            x
            for x in before.children.values()
            if not x.is_refused and (x.site != step.site or len(x.key) != len(step.key))
        ]
        if (siblings or is_too_long) and not self.is_body(before):
            self._note_branch(before, [step, *siblings[-2:]], is_too_long)
        if step.site in self.tops:
            is_another_loop = before.head.site in self.tops and before.head.site != step.site
            least = _LEAST_BEFORE_ANOTHER_LOOP if is_another_loop else _LEAST_WORK
            is_enough = before.depth + before.node_count >= least or _has_read(before)
            return not self.is_body(before) or is_enough
        # What follows the loop is apart from it, or there would be one such trace for each length.
        return self.is_body(before) and bool(siblings)

    def _note_branch(self, at: Step, children: list[Step], is_too_long: bool) -> None:
        seen = Counter(x.site for x in at.back_to(0))
        if is_too_long:
            return self._add(children[0].site if seen[children[0].site] >= _TURNS else None)
        for site in {x.site for x in children if x.site is not None and seen[x.site]}:
            if len(self._exits) > _MOST_SITES:
                self._exits.clear()
            self.clues += at.depth not in self._exits.setdefault(site, set())
            self._exits[site].add(at.depth)
            self._add(site if len(self._exits[site]) >= _EXITS else None)
        return None

    def note_too_many_reads(self, end: Step) -> None:
        """A backward pass has needed this trace, and some before it that cannot be joined to it."""
        turns = Counter(x.site for x in end.back_to(0) if x.site)
        if self.tops.isdisjoint(turns):
            # One that takes leaves is likely to be where a model starts.
            self._add(max([x for x, n in turns.items() if n >= _TURNS], key=len, default=None))


def _has_read(step: Step) -> bool:
    return any(x.goes_on for x in step.back_to(0))
