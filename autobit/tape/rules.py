"""Derivative rules, and how a call is put on the tape.

Note [Rules ask by name]
A rule is `rule(grad, ...)`. Its other parameters name what it needs: an operand of the op, a
parameter of the op, `out` for the result, or `<operand>_shape`. Only what the rules of the operands
that require gradients ask for is saved, and so only that is checked for later writes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autobit.core.base import TensorBase, alias
from autobit.core.dtypes import FLOATING
from autobit.core.modes import intercepted
from autobit.tape.nodes import Grads, Node, next_turn
from autobit.tape.op_nodes import OpNode, PackedNode
from autobit.tape.packing import active_hooks
from autobit.tape.saved import Outputs
from autobit.tape.views import edge_to

_MOST_RECIPES = 256


def parameters_of(function: Callable[..., Any]) -> tuple[str, ...]:
    code = function.__code__
    return code.co_varnames[: code.co_argcount]


def _shape_of(operand: Any) -> tuple[int, ...]:
    return operand._layout.shape if isinstance(operand, TensorBase) else ()


def _shapes_of(operands: Sequence[Any]) -> tuple[tuple[int, ...], ...]:
    return tuple(map(_shape_of, operands))


def _without_tensors(operands: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([... if isinstance(x, TensorBase) else x for x in operands])


def _itself(operand: Any) -> Any:
    return operand


class Rule:
    __slots__ = ("asks", "function")

    def __init__(self, function: Callable[..., Any], asks: tuple[str, ...]) -> None:
        self.function, self.asks = function, asks

    @classmethod
    def of(cls, rule: Callable[..., Any] | Rule) -> Rule:
        return rule if isinstance(rule, Rule) else cls(rule, parameters_of(rule)[1:])


class Recipe:
    """What to save of a call whose operands are of these `kinds`.

    Each is "g" for a tensor that requires a gradient, "t" for another, and "n" for no tensor. An
    operand's place is its position, or a slice if it is a list.
    """

    def __init__(self, derivative: Derivative, kinds: str) -> None:
        self.derivative, rules, places = derivative, derivative.rules, derivative.places.items()
        self.cut = [
            n for n, (kind, rule) in enumerate(zip(kinds, rules)) if kind == "g" and not rule
        ]
        self.is_recorded = kinds.count("g") > len(self.cut)
        used = [derivative.joint, *(rule for kind, rule in zip(kinds, rules) if kind == "g")]
        asked = {name for rule in used if rule for name in rule.asks}
        self.out = "out" in asked
        self.is_freed = self.out or any(name in asked for name, _ in places)
        self.tensors: list[int] = []
        # For `OpNode.saved`: what the tensors belong to, and whether that is a list.
        self.names: list[tuple[str, bool]] = []
        self.others: list[tuple[str, Any, Callable[[Any], Any]]] = []
        for name, place in places:
            is_list = type(place) is slice
            if f"{name}_shape" in asked:
                self.others.append((f"{name}_shape", place, _shapes_of if is_list else _shape_of))
            if name in asked:
                positions = range(len(kinds))[place] if is_list else [place]
                tensors = [n for n in positions if kinds[n] != "n"]
                self.tensors += tensors
                self.names += [(name, is_list)] * bool(tensors)
                if is_list or not tensors:
                    self.others.append((name, place, _without_tensors if is_list else _itself))
        self.names += [("out", False)] * self.out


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
        self.places: dict[str, Any] = {
            name.lstrip("*"): slice(n, None) if name[0] == "*" else n
            for n, name in enumerate(operands)
        }
        self._recipes: dict[str, Recipe] = {}
        self.node_class = OpNode

    def _new_recipe(self, kinds: str) -> Recipe:
        if len(self._recipes) >= _MOST_RECIPES:
            self._recipes.clear()
        recipe = self._recipes[kinds] = Recipe(self, kinds)
        return recipe

    def variables(self, operands: Sequence[Any]) -> list[Any]:
        """The operands, with None for those that have no gradient."""
        return [x if rule else None for x, rule in zip(operands, self.rules)] + [
            *operands[len(self.rules) :]
        ]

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
        for name, place in self.places.items():
            found = known[name] = operands[place]
            known[f"{name}_shape"] = _shapes_of(found) if type(place) is slice else _shape_of(found)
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
        """Put `result` on the tape if any operand is. The node keeps `params`."""
        parents: list[Node | None] = []
        kinds = ""
        for x in operands:
            if isinstance(x, TensorBase):
                parent = x._node if x._base is None and x._trace is None else edge_to(x)
                kinds += "t" if parent is None else "g"
                parents.append(parent)
            else:
                kinds += "n"
                parents.append(None)
        recipe = self._recipes.get(kinds) or self._new_recipe(kinds)
        several = type(result) is tuple
        if not recipe.is_recorded or not (several or result._dtype._category >= FLOATING):
            return
        if recipe.cut:
            for n in recipe.cut:
                parents[n] = None
        if recipe.others:
            params = {**params}
            for name, place, saved_of in recipe.others:
                params[name] = saved_of(operands[place])

        node = self.node_class()
        node.parents = parents
        node.turn = next_turn()
        node.watchers = node.outputs = None
        node.recipe = recipe
        node.params = params
        node.tensors = ()
        if recipe.names:
            node.tensors = tensors = []
            node.versions = versions = []
            for n in recipe.tensors:
                tensors.append(x := operands[n])
                versions.append(x._storage.version)
            if recipe.out:
                for x in result if several else (result,):
                    # An alias has no history, so that the node does not hold itself.
                    tensors.append(alias(x))
                    versions.append(x._storage.version)
            if intercepted and (hooks := active_hooks()):
                PackedNode.convert(node, hooks)
        if several:
            node.outputs = Outputs(node, result)
        else:
            node.shape = result._layout.shape
            node.dtype = result._dtype
            result._node = node
            if intercepted:
                node.levels = result._storage.levels
