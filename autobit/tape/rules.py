"""Derivative rules, and the node that runs them.

Note [Rules ask by name]
A rule is `rule(grad, ...)`. Its other parameters name what it needs: an operand of the op, a
parameter of the op, `out` for the result, or `<operand>_shape`. Only what the rules of the operands
that require gradients ask for is saved, and so only that is checked for later writes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.core.base import TensorBase, alias
from autobit.core.dtypes import FLOATING
from autobit.core.modes import current, intercepted
from autobit.core.storage import Storage
from autobit.tape.nodes import Grads, Node, Parents, next_turn
from autobit.tape.saved import Outputs, freed_error, overwritten_error
from autobit.tape.views import node_of

if TYPE_CHECKING:
    from autobit.tensor import Tensor


def parameters_of(function: Callable[..., Any]) -> tuple[str, ...]:
    code = function.__code__
    return code.co_varnames[: code.co_argcount]


def _shape_of(operand: Any) -> tuple[int, ...]:
    return operand._array.shape if isinstance(operand, TensorBase) else ()


class Rule:
    __slots__ = ("asks", "function")

    def __init__(self, function: Callable[..., Any], asks: tuple[str, ...]) -> None:
        self.function, self.asks = function, asks

    @classmethod
    def of(cls, rule: Callable[..., Any] | Rule) -> Rule:
        return rule if isinstance(rule, Rule) else cls(rule, parameters_of(rule)[1:])


class _Recipe(NamedTuple):
    """What to save. An operand is found by its position, or a slice if it is a list."""

    operands: list[tuple[str, Any]]
    shapes: list[tuple[str, Any]]
    out: bool


class Derivative:
    """An op's rules: one for each operand (None where it has no gradient), or one `joint` rule.

    A joint rule returns a gradient for every operand, and may ask for `needs`, a flag for each.
    An operand named `*name` stands for all the remaining ones, and needs a joint rule.
    """

    def __init__(
        self,
        op: str,
        operands: Sequence[str],
        rules: Sequence[Callable[..., Any] | Rule | None],
        joint: Callable[..., Any] | None = None,
    ) -> None:
        self.op = op
        self.rules = [rule and Rule.of(rule) for rule in rules]
        self.joint = joint and Rule.of(joint)
        self._places = {
            name.lstrip("*"): slice(n, None) if name[0] == "*" else n
            for n, name in enumerate(operands)
        }
        self._constant = sum(1 << n for n, rule in enumerate(rules) if rule is None)
        self._recipes: dict[int, _Recipe] = {}
        self.node_class = OpNode

    def _recipe(self, needed: int) -> _Recipe:
        rules = [self.joint, *(rule for n, rule in enumerate(self.rules) if needed >> n & 1)]
        asked = {name for rule in rules if rule for name in rule.asks}
        places = self._places.items()
        recipe = self._recipes[needed] = _Recipe(
            [(name, place) for name, place in places if name in asked],
            [(f"{name}_shape", place) for name, place in places if f"{name}_shape" in asked],
            "out" in asked,
        )
        return recipe

    def variables(self, operands: Sequence[Any]) -> list[Any]:
        """The operands, with None for those that have no gradient."""
        return [None if self._constant >> n & 1 else x for n, x in enumerate(operands)]

    def adjoints(
        self,
        grad: Any,
        operands: Sequence[Any],
        params: dict[str, Any],
        result: Any,
        needs: Sequence[bool],
    ) -> Grads:
        """What the node of this call would return, for the operands that `needs` flags."""
        known = {**params, "out": result}
        for name, place in self._places.items():
            found = known[name] = operands[place]
            known[f"{name}_shape"] = (
                list(map(_shape_of, found)) if type(place) is slice else _shape_of(found)
            )
        return self.apply(grad, known, [need or None for need in needs])

    def apply(self, grad: Any, known: dict[str, Any], needs: Sequence[Any]) -> Grads:
        if joint := self.joint:
            known = {**known, "needs": [need is not None for need in needs]}
            return joint.function(grad, *map(known.__getitem__, joint.asks))
        grads: list[Any] = []
        for need, rule in zip(needs, self.rules):
            if need is None or rule is None:
                grads.append(None)
            elif not (asks := rule.asks):
                grads.append(rule.function(grad))
            elif len(asks) == 1:
                grads.append(rule.function(grad, known[asks[0]]))
            else:
                grads.append(rule.function(grad, *map(known.__getitem__, asks)))
        return grads

    def record(self, operands: Sequence[Any], params: dict[str, Any], result: Any) -> None:
        """Put `result` on the tape if any operand is. The node takes `params` for its own."""
        parents: list[Node | None] = []
        needed, flag = 0, 1
        for operand in operands:
            parent = None
            if isinstance(operand, TensorBase) and not flag & self._constant:
                parent = operand._node if operand._base is None else node_of(operand)
                if parent is not None:
                    needed |= flag
            parents.append(parent)
            flag += flag
        several = type(result) is tuple
        if not needed or not (several or result._dtype._category >= FLOATING):
            return
        if self.joint:
            needed = 0
        saves, shapes, saves_out = self._recipes.get(needed) or self._recipe(needed)

        node = self.node_class()
        node.parents = parents
        node.turn = next_turn()
        node.watchers = node.outputs = None
        node.derivative = self
        node.saved = params
        versions: list[tuple[Any, int]] | None = [] if saves or saves_out else None
        node.versions = versions
        for name, place in shapes:
            found = operands[place]
            params[name] = (
                [x._array.shape for x in found] if type(found) is tuple else found._array.shape
            )
        if versions is not None:
            for name, place in saves:
                params[name] = found = operands[place]
                if isinstance(found, TensorBase):
                    versions.append((found, found._storage.version))
                elif type(found) is tuple:
                    versions += [(x, x._storage.version) for x in found if x is not None]
            if saves_out:
                # An alias has no history, so that the node does not hold itself.
                kept = tuple(map(alias, result)) if several else (alias(result),)
                params["out"] = kept if several else kept[0]
                versions += [(x, x._storage.version) for x in kept]
        if several:
            node.outputs = Outputs(node, result)
        else:
            node.shape = result._array.shape
            node.dtype = result._dtype
            result._node = node
            if intercepted:
                node.levels = result._storage.levels


class OpNode(Node):
    """One call of an op."""

    __slots__ = ("derivative", "outputs", "saved", "versions")

    __init__ = object.__init__  # `Derivative.record` fills it in

    derivative: Derivative
    outputs: Outputs | None
    saved: dict[str, Any] | None
    versions: list[tuple[Any, int]] | None  # None if no operand or result was saved

    def backward(self, grad: Any, needs: Parents) -> Grads:
        saved = self.saved
        if saved is None:
            raise freed_error(self)
        if self.versions:
            for tensor, version in self.versions:
                if tensor._storage.version != version:
                    raise overwritten_error(self, tensor, version)
            if "out" in saved and current.recording:
                saved = {**saved, "out": self._reconnected(saved["out"])}
        return self.derivative.apply(grad, saved, needs)

    def _reconnected(self, out: Any) -> Any:
        if self.outputs:
            return tuple(self.outputs.reconnect(self, n, saved) for n, saved in enumerate(out))
        tensor = alias(out)
        tensor._node = self
        return tensor

    def release(self) -> None:
        if self.versions is not None:
            self.saved = self.versions = None

    def preserve(self, storage: Storage) -> None:
        """Swap each saved tensor of a storage that is about to be written for a copy."""
        if not self.saved or not self.versions:
            return
        root = storage.root  # `.data` has a storage of its own on the same memory
        copies = {id(x): _snapshot(x) for x, _ in self.versions if x._storage.root is root}
        self.versions = [(x, version) for x, version in self.versions if id(x) not in copies]
        self.versions += [(x, 0) for x in copies.values()]
        for name, found in self.saved.items():
            if type(found) is tuple:
                self.saved[name] = tuple(copies.get(id(x), x) for x in found)
            else:
                self.saved[name] = copies.get(id(found), found)

    def name(self) -> str:
        return self.derivative.op.title().replace("_", "") + "Backward"


class SliceNode(OpNode):
    """A view of the elements at `key`."""

    __slots__ = ()
    is_partial = True

    def added_to(self, total: Tensor, grad: Tensor, is_private: bool) -> Tensor:
        assert self.saved is not None
        total = total if is_private else total.clone()
        total[self.saved["key"]].add_(grad)
        return total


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
