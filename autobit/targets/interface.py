"""All that the compiler asks of a target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from autobit.core.layout import Array, Layout
from autobit.core.symbols import Sizes
from autobit.ir.passes.fusion import Group
from autobit.ir.statements import Buffer, Statement
from autobit.ir.steps import MemoryPlan, Step

Arrays = tuple[Array, ...]
# Some steps of a run. It gets a list with a 0 for each part that is done, and its own number.
# It runs and adds its 0, unless a signal's handler has been quicker.
Part = Callable[[Arrays, list[int], int], None]
# Gives a tensor's `.grad` if that is like a new one of a layout and held by nothing else, or None.
GradFinder = Callable[[Any, Layout], Any]


class Executable(Protocol):
    """A program's kernels, loaded, with an arena of their own. One thread runs it at a time."""

    # Begins a run on these arrays. It gives 0, unless written memory overlaps other memory.
    # None if the first steps need no such beginning.
    bind: Callable[[Arrays], int] | None
    # Is told the seconds that each run took, if the executable tunes itself.
    report_time: Callable[[float], None] | None

    def arena_of(self, buffer: Buffer) -> Array:
        """The memory in which a temporary lies, at its offset."""

    def resize(self, sizes: Sizes) -> None:
        """Give the program's symbols their values, for the runs that follow."""

    def kernels(self, first: int, end: int, on_failure: Callable[[int, Arrays], None]) -> Part:
        """What runs a range of steps, which all have code.

        `on_failure` gets the number of a step whose check fails. If it returns, the rest run.
        """


class Target(Protocol):
    """Its methods are called in this order, with the passes of the IR between them."""

    def plan(self, statements: Sequence[Statement]) -> list[Statement]:
        """The same program, with each contraction in a form that the target has a kernel for."""

    def schedule(self, groups: Sequence[Group]) -> list[Step]:
        """Steps that do what the groups do. Only those of `Eager` statements have no code."""

    def load(self, steps: Sequence[Step], memory: MemoryPlan) -> Executable:
        """Compile the steps' code, and allocate an arena."""

    def grad_finder(self, tensor_class: type) -> GradFinder | None:
        """None if the target's results always get new memory."""
