"""What the tape itself does not keep, noted by a listener while a block runs."""

from __future__ import annotations

import bisect
import itertools
import sys
import weakref
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import norm

from autobit.bits import BitPolicy
from autobit.core.base import TensorBase
from autobit.core.device import META
from autobit.core.gpu import on_host
from autobit.core.listeners import Listener, Run, listening
from autobit.display.tensors import Badge
from autobit.nn import Module
from autobit.tape.nodes import Node, Output, next_turn
from autobit.viz.diagram import COPIED, FOLDED
from autobit.viz.labels import form_of


class Recording:
    """A block whose ops and backward passes `tape` can then draw in more detail.

    It notes each operand's bits and what became of them, the operands that need no gradient, the
    modules that were running, and the size of each gradient. It keeps those modules alive, but no
    tape. Compiled functions run eagerly inside it. Only the thread that entered it is recorded.
    """

    def __init__(self) -> None:
        self._notes = Notes()
        self._block: AbstractContextManager[None] | None = None

    def __enter__(self) -> Self:
        if self._block is not None:
            raise RuntimeError("Recording: it has been entered already; nest a new one instead")
        self._block = listening(self._notes)
        self._block.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        assert self._block is not None
        self._block.__exit__(None, None, None)
        self._block = None
        self._notes.now_in(())


@dataclass(eq=False)
class Seen:
    """A tensor that an op took."""

    tensor: weakref.ref[Any]
    base: weakref.ref[Any] | None
    form: str


class Operand(NamedTuple):
    seen: Seen
    bits: int
    fate: Badge | None


@dataclass
class Call:
    """One event, with all that was nested in it. A number is an operand as it stands."""

    operands: list[Any] = field(default_factory=list)
    policy: BitPolicy | None = None  # of an op
    fates: dict[int, Badge] = field(default_factory=dict)  # by the id of a storage
    copies: int = 0


def size_of(*tensors: TensorBase) -> float:
    """The 2-norm of them all, which the bits do not change. SciPy's does not overflow."""
    arrays = (
        on_host(x._array).astype(np.result_type(x._layout.dtype, float)).ravel() for x in tensors
    )
    return float(norm([norm(x, check_finite=False) for x in arrays], check_finite=False))


class Notes(Listener):
    def __init__(self) -> None:
        self.calls: weakref.WeakKeyDictionary[Node, Call] = weakref.WeakKeyDictionary()
        # The size of the gradient that a node got, and the fallback's copies in its backward.
        self.backwards: weakref.WeakKeyDictionary[Node, tuple[float | None, int]]
        self.backwards = weakref.WeakKeyDictionary()
        self._open: list[Call] = []
        self._seen: dict[int, Seen] = {}
        # From each turn of the tape on, which modules were running. Turns count down.
        self._timeline: list[tuple[int, tuple[Module, ...]]] = []

    def modules_at(self, node: Node) -> tuple[Module, ...]:
        """The modules that were running when the node was made, outermost first."""
        entries = bisect.bisect(self._timeline, -node.turn, key=lambda entry: -entry[0])
        return self._timeline[entries - 1][1] if entries else ()

    def now_in(self, modules: tuple[Module, ...]) -> None:
        if not self._timeline or modules != self._timeline[-1][1]:
            self._timeline.append((next_turn(), modules))

    def op(self, op: Any, operands: Sequence[Any], params: dict[str, Any], run: Run) -> Any:
        def folding() -> Any:
            signed = [x for x in operands if isinstance(x, TensorBase) and x._bits]
            for call, x in itertools.product(self._open, signed):
                call.fates.setdefault(id(x._storage), FOLDED)
            return run()

        return self._forward(operands, folding if op.bits is BitPolicy.NATIVE else run, op.bits)

    def function(self, function: type, args: Sequence[Any], run: Run) -> Any:
        return self._forward(args, run)

    def write(self, op: Any, target: Any, operands: Sequence[Any], run: Run) -> Any:
        self.now_in(_running_modules())
        return run()

    def materialise(self, tensor: Any, run: Run) -> Any:
        policy = self._open[-1].policy if self._open else None
        # What a native kernel copies on the way is its own affair.
        for call in self._open if policy is not BitPolicy.NATIVE else ():
            call.fates[id(tensor._storage)] = COPIED
            call.copies += policy is BitPolicy.FALLBACK
        return run()

    def node(self, node: Any, grad: Any, needs: Sequence[Any], run: Run) -> Any:
        grads = [grad] if isinstance(grad, TensorBase) else [x for x in grad if x is not None]
        # Inside vmap, an array holds one sample and not the whole gradient.
        is_unknown = any(x._storage.levels or x._layout.device is META for x in grads)
        call, size = Call(), None if is_unknown else size_of(*grads)
        try:
            return self._inside(call, run)
        finally:
            self.backwards[node] = size, call.copies

    def _inside(self, call: Call, run: Run) -> Any:
        self._open.append(call)
        try:
            return run()
        finally:
            self._open.pop()

    def _forward(self, operands: Sequence[Any], run: Run, policy: BitPolicy | None = None) -> Any:
        modules, call, start = _running_modules(), Call(policy=policy), next_turn()
        self.now_in(modules)
        result = self._inside(call, run)
        self.now_in(modules)
        for x in result if isinstance(result, tuple) else (result,):
            node = x._node if isinstance(x, TensorBase) else None
            node = node.source if isinstance(node, Output) else node
            if node is not None and node.turn < start and len(node.parents) == len(operands):
                call.operands = [self._operand(x, call) for x in operands]
                self.calls.setdefault(node, call)
                break
        return result

    def _operand(self, x: Any, call: Call) -> Any:
        if not isinstance(x, TensorBase):
            return x if isinstance(x, (int, float, complex, np.number)) else None
        seen = self._seen.get(id(x))
        if seen is None or seen.tensor() is not x:
            base = None if x._base is None else weakref.ref(x._base)
            seen = self._seen[id(x)] = Seen(
                weakref.ref(x), base, form_of(x._layout.shape, x._dtype)
            )
        return Operand(seen, x._bits, call.fates.get(id(x._storage)) if x._bits else None)


def _running_modules() -> tuple[Module, ...]:
    """Read off the call stack, so that no model needs hooks and no call pays for them."""
    modules = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code is Module.__call__.__code__:
            modules.append(frame.f_locals["self"])
        frame = frame.f_back
    return tuple(reversed(modules))
