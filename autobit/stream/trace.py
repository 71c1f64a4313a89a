"""One pass along a path of the tree: the tensors that it has met, and what it still owes them."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.core.borrowed_names import home_of
from autobit.core.device import META
from autobit.core.dtypes import bfloat16
from autobit.core.layout import Array, elsewhere
from autobit.core.loaded_weights import is_loaded_bfloat16
from autobit.core.storage import Storage, is_still_lent, lent
from autobit.core.symbols import Sizes
from autobit.core.system import SYSTEM
from autobit.core.trees import leaves_of
from autobit.stream.causes import Cause, note
from autobit.stream.keys import UNKNOWN
from autobit.stream.links import Link
from autobit.stream.tree import Step
from autobit.tape.nodes import Leaf, Node, next_turn
from autobit.tape.views import is_sealed, node_of
from autobit.tensor import Tensor

if TYPE_CHECKING:
    from autobit.ir.statements import Buffer
    from autobit.stream.debts import Debt
    from autobit.stream.recording import EntryRecorder

# A trace defers its calls, or runs them and records them, or runs them and follows the tree.
DEFERRING, RECORDING, WATCHING, CLOSING, CLOSED = range(5)

# The kind of an input is a sum of these.
LEAF, TAPED, VIEW, TANGLED, LENT, READ_ONLY = (1 << n for n in range(6))

# Held while deferred work runs. Any thread may need it done, and so may a signal's handler.
lock = threading.RLock()
SYSTEM.at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

_PLAIN_CLASSES = {("autobit.nn.parameter", "Parameter"), ("autobit.nn.parameter", "Buffer")}
plain_classes: set[type] = {Tensor}


class Input(NamedTuple):
    """A tensor from outside the trace, as it was on entering."""

    tensor: Tensor
    array: Array
    storage: Storage
    node: Node | None
    version: int
    base: Tensor | None
    kind: int
    # The first inputs with the same memory and with the same storage.
    first_on_root: int
    first_on_storage: int


# A trace keeps each as a bare tuple, which Python makes and reads in half the time.
TENSOR, ARRAY, STORAGE, NODE, VERSION, BASE, KIND, FIRST_ON_ROOT, _ = range(len(Input._fields))


class Trace:
    __slots__ = (
        "__weakref__",
        "arrays",
        "borrowed",
        "debt",
        "flushed",
        "indexed",
        "inputs",
        "kin",
        "lifter",
        "made_leaves",
        "passengers",
        "recorder",
        "results",
        "roots",
        "sizes",
        "state",
        "step",
        "turn",
        "was_fused",
    )  # fmt: skip
    kin: dict[int, int]

    def __init__(self, root: Step) -> None:
        self.step, self.state, self.turn = root, DEFERRING, next_turn()
        self.inputs: list[tuple[Any, ...]] = []
        self.results: list[Any] = []  # weak references, while it defers
        self.passengers: list[Any] = []  # see Note [Stages]
        self.made_leaves: tuple[Tensor, ...] = ()
        self.roots: dict[int, int] = {}  # the first input on each memory, by the id of that
        self.indexed = 0  # the inputs that `_kin` has seen
        self.debt: Debt | None = None  # set by the first call that is deferred
        self.flushed = 0  # the calls that have run
        self.arrays: dict[Buffer, Array] = {}  # what earlier pieces have left for later ones
        self.borrowed: tuple[Any, ...] = ()  # those of them that the pieces may have back
        self.recorder: EntryRecorder | None = None
        self.was_fused = False
        self.sizes: Sizes = ()  # perhaps more than its step has
        self.lifter: Any = None

    def input_at(self, index: int) -> Input:
        return Input._make(self.inputs[index])

    def _kin(self) -> dict[int, int]:
        """Positions among the inputs, by the id of a tensor, an array or a storage."""
        kin = self.kin = self.kin if self.indexed else {}
        for index, x in enumerate(self.inputs[self.indexed :], self.indexed):
            kin[id(x[TENSOR])] = index
            kin.setdefault(id(x[ARRAY]), index)
            kin.setdefault(id(x[STORAGE]), index)
        self.indexed = len(self.inputs)
        return kin

    def position_of(self, x: Any) -> int | None:
        """Among the inputs, if a tensor that has its memory is one."""
        return self._kin().get(id(x)) if id(x._storage.root) in self.roots else None

    def enter(self, x: Any, key: list[Any]) -> None:
        """Add to `key` a tensor that this trace has not made."""
        array, storage, base, owner = x._array, x._storage, x._base, x._trace
        # The base of a view may have been written since, unless it waits for the same tape.
        is_linked = owner is not None and (base is None or base._trace is owner)
        node = owner.link_to(x) if is_linked else None
        if node is None:
            node = x._node if base is None else node_of(x)
        inputs, layout, root = self.inputs, x._layout, id(storage.root)
        index = on_storage = len(inputs)
        if (on_root := self.roots.get(root, index)) != index:
            kin = self._kin()
            if (known := kin.get(id(x))) is not None and base is None:
                old = self.input_at(known)
                if old.base is None and (old.node is node or _stands_for(old.node, node)):
                    key.append(~known)
                    return
        if (
            not (type(x) in plain_classes or _is_plain(type(x)))
            or x._dual is not None
            or storage.levels
            or (elsewhere and layout.device is META)
            or (x._dtype is bfloat16 and is_loaded_bfloat16(x))
        ):
            key.append(UNKNOWN)
            return
        kind = 0 if node is None else LEAF if type(node) is Leaf else TAPED
        if kind == TAPED and node.watchers is not None:  # type: ignore[union-attr]
            kind |= TANGLED
        if base is not None:
            for known in (x, base):
                if type(known._trace) is Trace and known._trace is not self:
                    known._trace = None  # which spares a matcher this way
            kind |= VIEW | TANGLED if kind or base._node or is_sealed(x) else VIEW
        if root in lent and is_still_lent(storage.root):
            kind |= LENT if array.flags.writeable else LENT | READ_ONLY
        key += layout, kind
        if on_root != index:
            on_storage = kin.get(id(storage), index)
            key[-1] = kind, on_root, on_storage, kin.get(id(array), index)
        inputs += ((x, array, storage, node, storage.version, base, kind, on_root, on_storage),)
        self.roots[root] = on_root

    def rewind(self) -> None:
        """Forget the inputs of a call that did not become a step."""
        inputs = self.inputs
        for index in reversed(range(self.step.input_count, len(inputs))):
            x, root = inputs[index], id(inputs[index][STORAGE].root)
            if index < self.indexed:
                for known in map(id, x[:3]):
                    if self.kin.get(known) == index:
                        del self.kin[known]
                self.indexed = index
            if x[FIRST_ON_ROOT] == index:
                del self.roots[root]
            del inputs[index]

    def run_pending(self, step: Step) -> bool:
        """Up to this step, at which it stands. False if that call fails on its values."""
        if (debt := self.debt) is not None:
            debt.flush()
        return self.step is step

    def take_results(self, result: Any, args: Any) -> list[Tensor]:
        """After a call has really run: give its new tensors their places, and return them."""
        if self.state == CLOSED:
            return []
        is_written = args and (result is None or result is args[0]) and isinstance(args[0], Tensor)
        for target in (args[0], args[0]._base) if is_written else ():
            index = None if target is None else self.position_of(target)
            if index is not None and self.has_new_node(index) and target.grad_fn is not None:
                self.take_input(index, hides_node=False)
        new = []
        for x in (result,) if type(result) is Tensor else leaves_of(result):
            if type(x) is Tensor and x._trace is None and self.position_of(x) is None:
                x._trace, x._place = self, len(self.results)
                self.results.append(None)
                new.append(x)
        return new

    def has_new_node(self, index: int) -> bool:
        x = self.input_at(index)
        if (owner := x.tensor._trace) is not None and type(owner) is not Trace:
            return False
        return x.tensor._node is not x.node and not _stands_for(x.node, x.tensor._node)

    def take_input(self, index: int, *, hides_node: bool) -> None:
        """Treat as a result an input that a write has put on the trace's tape."""
        tensor = self.inputs[index][TENSOR]
        tensor._trace, tensor._place = self, ~index
        if hides_node:
            with contextlib.suppress(AttributeError):
                del tensor._node

    def involves(self, x: Any) -> bool:
        """Whether the trace has made a tensor, or uses its memory."""
        return x._trace is self or id(x._storage.root) in self.roots

    def give_way(self, read: Iterable[Any], written: Any) -> None:
        """Close if a use of these tensors from outside could tell that calls were deferred."""
        if self.state == CLOSED:
            return
        recorder = self.recorder
        if written is not None and (
            self.involves(written) or (recorder and recorder.knows(written._storage.root))
        ):
            self.close(Cause.WRITE)
        elif (debt := self.debt) is not None:
            for x in read:
                if isinstance(x, Tensor) and self.involves(x) and debt.concerns(x):
                    self.close(Cause.THREAD)
                    return

    def complete(self, tensor: Any) -> None:
        """Give a tensor of this trace all its fields."""
        self.close(Cause.FIELD)
        if tensor is not None and tensor._trace is not None and tensor._trace is not self:
            tensor._trace.complete(tensor)

    def link_to(self, tensor: Any) -> None:
        """See `UnbuiltTape.link_to`. A trace that has closed leaves ordinary tensors."""
        tensor._trace = None

    def requires_grad(self, tensor: Any) -> bool | None:
        """Without catching up; None for a tensor that has its node."""
        return None if (debt := self.debt) is None else debt.requires_grad(tensor._place)

    def close(self, cause: Cause | None = None, function: object = None) -> None:
        """Run what has been deferred, and hand every tensor its values."""
        if self.state == CLOSED:
            return
        if cause is not None and self.step.has_tape and self.state != CLOSING:
            note(cause, function)
        with lock:
            if self.state != CLOSED:
                self.state = CLOSING
                if self.debt is not None:
                    self.debt.pay(False)
                self.state, self.debt, self.recorder, self.lifter = CLOSED, None, None, None
                self.inputs, self.results, self.roots, self.arrays = [], [], {}, {}
                self.made_leaves = self.borrowed = ()
                self.passengers = []
                self.indexed = 0


def leaves_closed_trace(x: Any) -> bool:
    """Whether a tensor is an ordinary one that a trace has watched being made. It forgets that."""
    if is_closed := type(x._trace) is Trace and x._trace.state == CLOSED:
        x._trace = None
    return is_closed


def _is_plain(kind: type) -> bool:
    """Any other subclass may change what a method does."""
    if (home_of(kind), kind.__qualname__) in _PLAIN_CLASSES:
        plain_classes.add(kind)
    return kind in plain_classes


def _stands_for(link: Node | None, node: Node | None) -> bool:
    return type(link) is Link and link.stands_for(node)
