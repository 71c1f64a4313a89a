"""What is known of a call once it has been recorded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.core.base import TensorBase
from autobit.core.layout import Array, Layout
from autobit.core.substitution import substituted
from autobit.core.symbols import Sizes
from autobit.core.trees import Outline, flatten, unflatten
from autobit.ir.statements import Buffer, Call

if TYPE_CHECKING:
    from autobit.dispatch import Op
    from autobit.stream.handover import Handover
    from autobit.stream.pieces import Piece
    from autobit.stream.trace import Trace


class Place(int):
    """A tensor of a trace: a result from 0 up, or an input from -1 down."""

    __slots__ = ()


class Template(NamedTuple):
    """Nested containers, with a `Place` for each tensor."""

    outline: Outline
    leaves: list[Any]

    @classmethod
    def of(cls, tree: Any) -> Template:
        """For a tree that has its tensors, or their places."""
        leaves: list[Any] = []
        return cls(flatten(tree, leaves, holds_tensors), leaves)

    def filled(self, tensor_at: Callable[[int], Any]) -> Any:
        leaves = [tensor_at(x) if type(x) is Place else x for x in self.leaves]
        return unflatten(self.outline, iter(leaves))

    def places_in(self, tree: Any) -> list[tuple[int, Any]]:
        """Each tensor of a tree like this one, after its place."""
        leaves: list[Any] = []
        flatten(tree, leaves, holds_tensors)
        return [pair for pair in zip(self.leaves, leaves) if type(pair[0]) is Place]


def holds_tensors(tree: Any) -> bool:
    """Whether a template takes it apart. A tuple of constants stays whole."""
    if type(tree) is dict or type(tree) is list:
        return True
    return isinstance(tree, tuple) and any(
        isinstance(x, (TensorBase, Place)) or holds_tensors(x) for x in tree
    )


class InputForm(NamedTuple):
    """An `Input` without its memory."""

    layout: Layout
    kind: int
    buffer: Buffer
    first_on_root: int
    first_on_storage: int


# What a tensor has of the tape.
NOTHING, LEAF_NODE, HISTORY = range(3)


class Form(NamedTuple):
    """A tensor without its memory. A base that Python has dropped has no place."""

    place: int | None
    layout: Layout
    source: Any  # its buffer, or the position of the input that it is a view of
    offset: int | None  # None if it is all of that
    base: int | None  # a position among the forms, or the place of an input
    tape: int
    requires_grad: bool
    is_stale: bool  # a view whose node is older than its base's

    def on(self, array: Array, sizes: Sizes) -> Array:
        if self.offset is None:
            return array
        return substituted(self.layout, sizes).within(array, substituted(self.offset, sizes))


@dataclass(eq=False, slots=True)
class Entry:
    # How to make the call again, and the buffers that each op in it then returns.
    function: Callable[..., Any]
    arguments: Template
    modes: dict[str, Any]
    inputs: list[InputForm]
    made: list[tuple[Op, Any]]

    # What it returns: the layout of each new tensor, and whether that requires a gradient.
    result: Template
    layouts: list[Layout]
    requires_grad: list[bool]

    calls: list[Call]
    writes: list[tuple[int, int]]  # an input, and how far its version moves
    gains_history: int | None  # an input that a recorded write gives a new node
    # Whether this call or one before it has made an older tensor require a gradient.
    has_changed_flags: bool

    # What cannot wait: draws, and copies of memory that NumPy can reach. Each fills a buffer.
    feeds: list[Callable[[Trace], None]] = field(default_factory=list)
    lent: set[Buffer] = field(default_factory=set)  # those of the calls that NumPy can reach
    # First, since they see the same memory through another buffer.
    runs_earlier_calls: bool = False
    runs_at_once: bool = False
    may_fail: bool = False  # in its program
    early_checks: list[Any] = field(default_factory=list)

    guards: tuple[str, ...] = ()  # on the sizes; see Note [Sizes as symbols]

    defer: Callable[..., Any] | None = None  # see `matchers.py`

    # For a trace that stops here. Handovers are found by the results that have died.
    piece: Piece | None = None
    handovers: dict[bytes, Handover] = field(default_factory=dict)
    flags_here: list[bool] | None = None
