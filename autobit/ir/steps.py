"""A scheduled program: its steps in order, and where its buffers lie."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from autobit.core.layout import Layout
from autobit.core.symbols import Sizes, is_symbolic
from autobit.ir.passes.fusion import Group
from autobit.ir.scalar.expression import BOOL
from autobit.ir.statements import Buffer, Ref, Statement

# The byte that a failed check sets.
FAILED = Buffer(Layout(BOOL, (), ()))


class Step(NamedTuple):
    """A kernel, which runs `extent` outermost iterations in chunks; or, without `code`, Python."""

    group: Group
    refs: tuple[Ref, ...]
    code: str = ""
    extent: int = 1
    chunk: int = 1
    # The sizes and numbers that it is told, besides the program's. A Ref stands for its address.
    words: tuple[Any, ...] = ()
    shares_within: bool = False  # it is a loop, whose body has steps that are shared
    # Each result that may lie where an operand does, since it is read only where that is written.
    in_place: tuple[tuple[Buffer, Buffer], ...] = ()

    @property
    def statement(self) -> Statement:
        return self.group.statements[0]

    @property
    def is_shared(self) -> bool:
        """Whether it may use several threads."""
        if self.chunk is self.extent or self.shares_within:
            return self.shares_within
        return is_symbolic(self.chunk) or self.chunk < self.extent


class MemoryPlan(NamedTuple):
    """Each run is given an array for each of `inputs`, and then a new one for each of `results`."""

    inputs: Sequence[Buffer]
    results: Sequence[Buffer]
    offsets: Mapping[Buffer, int]  # of the temporaries, in an arena
    arena_bytes: int
    symbols: Sizes = ()  # the kernels are told their values

    @property
    def given(self) -> list[Buffer]:
        return [*self.inputs, *self.results]
