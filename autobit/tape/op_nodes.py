"""The node of one call of an op: what it saves, and how it runs the op's rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from autobit.core.base import alias
from autobit.core.gates import armed
from autobit.core.modes import current
from autobit.core.storage import Storage
from autobit.tape.nodes import Grads, Node, Parents
from autobit.tape.packing import Hooks, Packed
from autobit.tape.saved import Outputs, freed_error, overwritten_error
from autobit.tape.views import as_plain, node_of

if TYPE_CHECKING:
    from autobit.tape.rules import Derivative, Recipe
    from autobit.tensor import Tensor


class OpNode(Node):
    """`Derivative.record` fills one in. It holds few objects, since each costs the collector."""

    __slots__ = ("outputs", "params", "recipe", "tensors", "versions")

    __init__ = object.__init__

    recipe: Recipe
    outputs: Outputs | None
    params: dict[str, Any]  # all that is saved and is no tensor; never changed once recorded
    tensors: Sequence[Tensor] | None  # the saved operands, then results; None once released
    versions: Sequence[int]

    @property
    def derivative(self) -> Derivative:
        return self.recipe.derivative

    def saved(self) -> dict[str, Any]:
        """What the rules may ask for, by name."""
        saved, tensors = {**self.params}, iter(self._saved_tensors())
        for name, is_list in self.recipe.names if self.tensors else ():
            if is_list:
                saved[name] = tuple([next(tensors) if x is ... else x for x in saved[name]])
            else:
                saved[name] = tuple(tensors) if name == "out" and self.outputs else next(tensors)
        return saved

    def _saved_tensors(self) -> Sequence[Tensor]:
        return [*map(as_plain, self.tensors or ())] if armed else self.tensors or ()

    def backward(self, grad: Any, needs: Parents) -> Grads:
        if tensors := self.tensors:
            for tensor, version in zip(tensors, self.versions):
                if tensor._storage.version != version:
                    raise overwritten_error(self, tensor, version)
        elif tensors is None:
            raise freed_error(self)
        return self._apply(grad, needs)

    def _apply(self, grad: Any, needs: Parents) -> Grads:
        saved = self.saved()
        if self.recipe.out and current.recording:
            saved["out"] = self._reconnected(saved["out"])
        return self.recipe.derivative.apply(grad, saved, needs)

    def _reconnected(self, out: Any) -> Any:
        if self.outputs:
            return tuple(self.outputs.reconnect(self, n, saved) for n, saved in enumerate(out))
        tensor = alias(out)
        tensor._node = self
        return tensor

    def release(self) -> None:
        if self.recipe.is_freed:
            self.tensors = None

    def swap_saved(self, swap: Callable[[Tensor], Tensor]) -> None:
        self.tensors = self.tensors and [*map(swap, self.tensors)]

    def preserve(self, storage: Storage) -> None:
        """Swap each saved tensor of a storage that is about to be written for a copy."""
        if tensors := self.tensors:
            root = storage.root  # `.data` has a storage of its own on the same memory
            copies = {id(x): _snapshot(x) for x in tensors if x._storage.root is root}
            self.tensors = [copies.get(id(x), x) for x in tensors]
            self.versions = [0 if id(x) in copies else n for x, n in zip(tensors, self.versions)]

    def name(self) -> str:
        return self.derivative.op.title().replace("_", "") + "Backward"


class SliceNode(OpNode):
    """A view of the elements at `key`."""

    __slots__ = ()
    is_partial = True

    def added_to(self, total: Tensor, grad: Tensor, is_private: bool) -> Tensor:
        total = total if is_private else total.clone()
        total[self.params["key"]].add_(grad)
        return total


class PackedNode(OpNode):
    """One that was recorded under `saved_tensors_hooks`."""

    __slots__ = ()

    tensors: Sequence[Packed] | None  # type: ignore[assignment]

    @classmethod
    def convert(cls, node: Any, hooks: Hooks) -> None:
        node.tensors = [Packed(x, hooks) for x in node.tensors]
        node.__class__ = cls

    def _saved_tensors(self) -> Sequence[Tensor]:
        return [x.unpacked(self) for x in self.tensors or ()]

    def backward(self, grad: Any, needs: Parents) -> Grads:
        if self.tensors is None:
            raise freed_error(self)
        return self._apply(grad, needs)

    def preserve(self, storage: Storage) -> None:
        def preserved(packed: Packed) -> Packed:
            x = packed.original(storage)
            return packed if x is None else Packed(_snapshot(x), packed.hooks)

        self.tensors = self.tensors and list(map(preserved, self.tensors))


def _snapshot(tensor: Tensor) -> Tensor:
    copy = alias(tensor).clone()
    copy._node = node_of(tensor)
    return copy


def preserve_saved(node: Node, since: int, storage: Storage) -> None:
    """Keep an in-place op's own write from spoiling what it saved, after turn `since`."""
    pending, seen = [node], {node}
    while pending:
        last = pending.pop()
        if last.turn < since:
            if isinstance(last, OpNode):
                last.preserve(storage)
            pending += (fresh := {parent for parent in last.parents if parent} - seen)
            seen |= fresh
