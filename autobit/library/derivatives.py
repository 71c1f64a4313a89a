"""From the rules that users write, in terms of their kernel's parameters, to the tape's."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from autobit.core import modes, trees
from autobit.core.base import alias
from autobit.core.dtypes import FROM_NUMPY
from autobit.core.layout import Array
from autobit.dispatch import Op, Operands, Params, below_tape
from autobit.library.calls import Call, Slot
from autobit.tape.nodes import Node, RefusingNode, private_copy
from autobit.tape.rules import Rule
from autobit.tape.views import node_of
from autobit.tensor import Tensor

_Parameter = inspect.Parameter
_POSITIONAL = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)


class UsersRule:
    """A function of `grad` and of what it names; see Note [Rules ask by name]."""

    def __init__(self, op: str, function: Callable[..., Any], parameters: Sequence[str]) -> None:
        if not callable(function):
            raise TypeError(
                f"{op}: a backward rule is a {type(function).__name__}; pass a function"
            )
        self.function, self.signature = function, inspect.signature(function)
        offered = [*parameters, "out", *(f"{name}_shape" for name in parameters)]
        others = list(self.signature.parameters.values())
        first = others.pop(0) if others else None
        self.asks = [x.name for x in others if x.name in offered]
        unknown = [x.name for x in others if x.name not in offered and x.default is x.empty]
        swapped = first and first.name in offered and "grad" not in first.name
        if not first or first.kind not in _POSITIONAL or unknown or swapped:
            raise TypeError(
                f"{op}: the backward rule's signature {self.signature} does not match the "
                f"kernel's; it takes `grad` first, and then any of {', '.join(offered)}"
            )
        self._first = first.name

    def __call__(self, grad: Any, call: Call, saved: Mapping[str, Any]) -> Any:
        def asked(name: str) -> Any:
            if name == "out":
                return saved[name]
            if name in call.arguments:
                return call.argument(name, lambda slot: saved[operand_name(slot.position)])
            parameter = name.removesuffix("_shape")
            if isinstance(call.arguments[parameter], (int, float, complex)):
                return ()
            return call.argument(parameter, lambda slot: slot.shape)

        if type(grad) is list:
            some = next(x for x in grad if x is not None)
            grad = tuple(
                some.new_zeros(shape, dtype=FROM_NUMPY[dtype]) if x is None else private_copy(x)
                for x, (shape, dtype) in zip(grad, call.results)
            )
        else:
            grad = private_copy(grad)
        given = {self._first: grad} | {name: asked(name) for name in self.asks}
        bound = inspect.BoundArguments(self.signature, given)
        seeds = [node for node in map(node_of, trees.leaves_of(grad)) if node]
        if not (seeds and modes.current.recording):
            return self.function(*bound.args, **bound.kwargs)
        trail = _Trail(trees.leaves_of(grad))
        with modes.interceptors((*modes.current.interceptors, trail)):
            returned = self.function(*bound.args, **bound.kwargs)
        # Forward mode differentiates the rule in `grad`, and would take a cut tape for zero.
        problem = (
            f"{call.op}: the backward rule passes its gradient through "
            f"{trail.read or 'detach() or no_grad'}, so it has no forward mode and no second "
            "derivative; write it in tensor ops, and register any NumPy part as an op of its own"
        )

        def checked(x: Any) -> Any:
            is_suspect = isinstance(x, Tensor) and (trail.read or trail.reaches(x))
            return _refusing_unless_joined(x, seeds, problem) if is_suspect else x

        return trees.mapped(checked, returned)

    def asks_of_tape(self, owners: Sequence[str]) -> tuple[str, ...]:
        """What must be saved, where the operands lie in the parameters named by `owners`."""
        operands = [operand_name(n) for n, owner in enumerate(owners) if owner in self.asks]
        return ("call", *operands, *["out"] * ("out" in self.asks))


def _memory_of(x: Tensor) -> Array:
    while x._storage.levels:
        x = x._storage.batch[1]
    return x._storage.root


class _Trail:
    """An interceptor that follows where the values of some tensors go, on the tape or off it."""

    read = ""  # how values last left for Python

    def __init__(self, sources: Sequence[Any]) -> None:
        self._reached: dict[int, Array] = {}
        self._mark(sources)

    def _mark(self, tensors: Sequence[Any]) -> None:
        self._reached.update({id(memory): memory for memory in map(_memory_of, tensors)})

    def reaches(self, x: Any) -> bool:
        return isinstance(x, Tensor) and id(_memory_of(x)) in self._reached

    def execute(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        result = below_tape(op, operands, params, target)
        if any(map(self.reaches, operands)):
            self._mark(trees.leaves_of(result if target is None else target))
        return result

    def observe(self, tensor: Tensor, reason: str) -> None:
        self.read = reason


def _refusing_unless_joined(result: Tensor, seeds: Sequence[Node], problem: str) -> Tensor:
    oldest = max(seed.turn for seed in seeds)
    pending, seen = [node_of(result)], set()
    while pending:
        node = pending.pop()
        if node in seeds:
            return result
        if node and node not in seen and node.turn < oldest:
            seen.add(node)
            pending += node.parents
    result = alias(result)
    result._node = RefusingNode(seeds, result, problem)
    return result


# One rule for all parameters, or one for each, with None where there is no gradient.
Rules = UsersRule | dict[str, UsersRule | None]


def operand_name(position: int) -> str:
    return f"operand{position}"


def rules_from(op: str, backward: Any, signature: inspect.Signature) -> Rules:
    """Check what was passed as `backward`."""
    names = list(signature.parameters)
    if isinstance(backward, (list, tuple)):
        if len(backward) > len(names):
            raise TypeError(
                f"{op}: there are {len(backward)} backward rules, but the kernel's signature is "
                f"{signature}; give one for each parameter"
            )
        backward = dict(zip(names, backward))
    if not isinstance(backward, Mapping):
        return UsersRule(op, backward, names)
    if unknown := [name for name in backward if name not in names]:
        raise TypeError(
            f"{op}: there are backward rules for {unknown}, but the kernel's signature is "
            f"{signature}; name its parameters"
        )
    return {name: None if x is None else UsersRule(op, x, names) for name, x in backward.items()}


def rule_for_all(rule: UsersRule, owners: Sequence[str]) -> Rule:
    """The tape's joint rule."""
    asks = ("needs", *rule.asks_of_tape(owners))

    def gradients(grad: Any, *values: Any) -> list[Tensor | None]:
        saved = dict(zip(asks, values))
        call = saved["call"]
        returned = _by_parameter(call, rule(grad, call, saved))
        return [
            _picked(call, slot, returned) if need else None
            for slot, need in zip(call.slots, saved["needs"])
        ]

    return Rule(gradients, asks)


def rule_for_one(rules: Rules, owners: Sequence[str], position: int) -> Rule | None:
    """The tape's rule for one operand."""
    parameter = owners[position]
    if isinstance(rules, dict) and parameter not in rules:
        return Rule(lambda grad, call: _picked(call, call.slots[position], {}), ("call",))
    rule = rules[parameter] if isinstance(rules, dict) else rules
    if rule is None:
        return None
    asks = rule.asks_of_tape(owners)

    def gradient(grad: Any, call: Call, *values: Any) -> Tensor | None:
        returned = rule(grad, call, dict(zip(asks[1:], values)))
        found = _by_parameter(call, returned) if rule is rules else {parameter: returned}
        return _picked(call, call.slots[position], found)

    return Rule(gradient, asks)


def _by_parameter(call: Call, returned: Any) -> dict[str, Any]:
    """What a joint rule returned, in the order of the call's arguments."""
    given = list(returned) if isinstance(returned, (tuple, list)) else [returned]
    found = {}
    for name, parameter in call.signature.parameters.items():
        value = call.arguments[name]
        is_list = isinstance(value, (list, tuple))
        # For `*xs`, or a list that is the only parameter, the gradients need no list of their own.
        is_spread = parameter.kind is _Parameter.VAR_POSITIONAL or len(call.arguments) == 1
        if given and is_list and is_spread and not isinstance(given[0], (list, tuple)):
            found[name], given = given[: len(value)], given[len(value) :]
        elif given:
            found[name] = given.pop(0)
    if given:
        raise RuntimeError(
            f"{call.op}: the backward rule returned {len(given)} gradients too many for "
            f"{call.signature}; return one for each parameter, None where it has none"
        )
    return found


def _picked(call: Call, slot: Slot, returned: Mapping[str, Any]) -> Tensor | None:
    """The gradient of one operand, checked."""
    place = slot.parameter
    if slot.parameter not in returned:
        raise NotImplementedError(
            f"{call.op} has no derivative for `{place}`, which requires grad; give it one with "
            "backward= or register_backward, or detach the tensor"
        )
    grad, argument = returned[place], call.arguments[place]
    if grad is not None and argument is not slot:
        if (leaves := trees.matched(grad, argument)) is None:
            raise RuntimeError(
                f"{call.op}: the backward rule returned {trees.describe(grad)} for `{place}`; "
                f"return gradients nested like {trees.describe(argument)}"
            )
        grad = leaves[slot.leaf]
    if grad is None:
        return None
    if not isinstance(grad, Tensor):
        raise TypeError(
            f"{call.op}: the backward rule returned a {type(grad).__name__} for `{place}`; write "
            "it in tensor ops, and register any NumPy part of it as an op of its own"
        )
    sizes = zip(slot.shape[::-1], grad.shape[::-1])
    if grad.ndim < len(slot.shape) or any(size not in (1, wider) for size, wider in sizes):
        raise RuntimeError(
            f"{call.op}: the backward rule returned shape {list(grad.shape)} for `{place}`; "
            f"return its shape {list(slot.shape)}, or one that this broadcasts to"
        )
    return grad
