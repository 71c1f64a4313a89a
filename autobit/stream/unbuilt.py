"""The tape of a trace that has closed. It is seldom looked at, so it is built only then."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from autobit.core.deferring import Settings, before_use
from autobit.core.layout import Array
from autobit.core.storage import Storage
from autobit.core.symbols import Sizes
from autobit.stream.causes import Cause, note
from autobit.stream.dry_run import DryRun
from autobit.stream.links import Link
from autobit.stream.signals import undisturbed
from autobit.stream.trace import lock
from autobit.stream.tree import Step
from autobit.tape.custom import FunctionCtx
from autobit.tape.nodes import Node, next_turn
from autobit.tape.views import Sealed
from autobit.tensor import Tensor

if TYPE_CHECKING:
    from autobit.stream.handover import Handover


class UnbuiltTape:
    """Stands in `_trace` of the tensors that lack their `_node`."""

    __slots__ = (
        "__weakref__",
        "built",
        "forms",
        "handover",
        "linked",
        "memories",
        "nodes",
        "passengers",
        "rebindings",
        "saved_inputs",
        "sizes",
        "spent",
        "spent_for",
        "step",
        "tensors",
        "turn",
    )

    def __init__(
        self,
        step: Step,
        handover: Handover,
        tensors: dict[int, weakref.ref[Tensor]],
        memories: dict[Any, tuple[Array, Storage | None, int | None]],
        nodes: dict[int, Node],
        saved_inputs: dict[int, Tensor],
        passengers: list[Any],
        sizes: Sizes,
    ) -> None:
        """`tensors` go by their position among the forms, or by their place if they are inputs.

        The others are for a `DryRun`. A memory also has the version that its storage began with.
        """
        self.step, self.handover, self.forms, self.sizes = step, handover, handover.forms, sizes
        self.turn, _ = next_turn(), next_turn()  # the second is its summary's
        self.rebindings = Settings.rebindings
        # A summary has freed it from these positions, on the way to the parents at these places.
        self.spent: tuple[int, ...] = ()
        self.spent_for: tuple[int, ...] | None = None
        self.tensors, self.memories, self.nodes = tensors, memories, nodes
        self.saved_inputs, self.passengers = saved_inputs, passengers
        self.linked: tuple[int, ...] = ()  # the positions that later tapes may lead to
        self.built: dict[int, tuple[Node | None, object]] | None = None

    def take_passengers(self) -> None:
        """A context lets go of the tensors that it has saved, which would hold this tape."""
        for ctx in self.passengers:
            if isinstance(ctx, FunctionCtx) and ctx._owner is not None:
                ctx._owner, ctx.to_save = weakref.ref(self), ()

    def requires_grad(self, tensor: Tensor) -> bool:
        return tensor._place < 0 or self.forms[tensor._place].requires_grad

    def link_to(self, tensor: Tensor) -> Link | None:
        """What a later trace can take for the tensor's node, if it has one."""
        if not self.requires_grad(tensor):
            return None
        if tensor._place not in self.linked:
            self.linked += (tensor._place,)
        if tensor._place >= 0 and self.forms[tensor._place].is_stale:
            return None  # the caller asks for the node itself
        return Link(tensor, self, tensor._place)

    def places_in_use(self) -> set[int | None] | None:
        """Of the results that can still lead to the tape; None if it is past trimming."""
        used = {n for n, known in self.tensors.items() if n >= 0 and known() is not None}
        used.update(n for n in self.linked if n >= 0)
        bases = {self.forms[n].base for n in used}
        if any(self.forms[n].place is None for n in used - bases):
            return None
        return {self.forms[n].place for n in used}

    def keep_only(self, needed: set[Any]) -> None:
        self.memories = {key: x for key, x in self.memories.items() if key in needed}
        self.saved_inputs = {n: x for n, x in self.saved_inputs.items() if n in needed}

    def is_as_it_was(self) -> bool:
        """Whether nothing has been built, attached, freed or overwritten since the trace closed."""
        if self.built is not None or self.spent or self.passengers:
            return False
        if self.rebindings != Settings.rebindings:
            return False
        before_use(self.saved_inputs.values())
        made = self.handover.storages
        for key, (_, storage, version) in self.memories.items():
            expected = made[key][0] if key in made else version
            if storage is not None and expected is not None and storage.version != expected:
                return False
        return True

    def spend(self, positions: tuple[int, ...], places: Any, still_saved: set[Any]) -> None:
        self.spent, self.spent_for = positions, places
        self.keep_only(still_saved)

    def node_at(self, position: int) -> Any:
        self.complete(None)
        assert self.built is not None
        return self.built[position][0]

    def complete(self, tensor: Tensor | None) -> None:
        with lock:
            if self.built is None:
                self.step.head.misfortune += 1
                note(Cause.TAPE)
                self.build()
            self._hand_out()

    @undisturbed
    def build(self) -> DryRun:
        memories = {key: x[:2] for key, x in self.memories.items()}
        then = [
            (x, version) for _, x, version in self.memories.values() if x and version is not None
        ]
        now = [(storage, storage.version) for storage, _ in then]
        try:
            for storage, version in then:
                storage.version = version
            start = next_turn()
            run = DryRun(self.step, self.sizes, memories, self.nodes, self.passengers)
        finally:
            for storage, version in now:
                storage.version = version
        twins: dict[int, Any] = {n: run.twin_at(n) for n in self.tensors if n < 0}
        for n, form in reversed([*enumerate(self.forms)]):
            twin = twins[n] = twins[n] if form.place is None else run.twin_at(form.place)
            if form.base is not None and form.base >= 0:
                twins[form.base] = twin._base
        nodes = self._backdated([x._node for x in run.result_twins + run.input_twins], start)
        originals = {id(run.input_twins[n]): x for n, x in self.saved_inputs.items()}
        originals |= {
            id(twins[n]): x for n, known in self.tensors.items() if (x := known()) is not None
        }
        for node in nodes:
            node.swap_saved(lambda x: originals.get(id(x), x))
        if self.spent_for is not None:
            useful = {self.nodes[n] for n in self.spent_for}
            for node in sorted(nodes, key=lambda x: -x.turn):
                if not useful.isdisjoint(node.parents):
                    useful.add(node)
            nodes &= useful
        freed: list[Any] = [twins[n]._node for n in self.spent]
        for node in freed:
            if node in nodes:
                nodes.remove(node)
                node.release()
                freed += node.parents
        self.built = {n: (twins[n]._node, twins[n]._base_node) for n in self.tensors}
        self.memories, self.nodes, self.saved_inputs, self.passengers = {}, {}, {}, []
        return run

    def _backdated(self, pending: list[Any], start: int) -> set[Node]:
        """Nodes take their turns by age, and these are older than all since the trace closed."""
        count, seen = start - next_turn(), set()
        for node in pending:
            if node is not None and node not in seen and node.turn < start:
                seen.add(node)
                pending += node.parents
        for node in seen:
            node.turn = self.turn + (node.turn - start) / count
        return seen

    def _hand_out(self) -> None:
        assert self.built is not None
        for position, (node, base_node) in self.built.items():
            tensor = self.tensors[position]()
            if tensor is not None and tensor._trace is self:
                tensor._base_node = _without_link(base_node)
                tensor._node, tensor._trace = node, None


def _without_link(base_node: object) -> object:
    if type(base_node) is Sealed:
        return Sealed(base_node.base_node and base_node.base_node.shown())
    return base_node.shown() if isinstance(base_node, Node) else base_node
