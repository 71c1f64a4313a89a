"""Gradients, and the Jacobian times a vector from either side, as functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from autobit.core import trees
from autobit.core.base import alias
from autobit.core.deferring import catch_up
from autobit.core.layout import elsewhere
from autobit.core.modes import current, switched
from autobit.fallbacks.transposed_jvp import is_inexact
from autobit.ops.views.dimensions import SLICE
from autobit.tape import engine
from autobit.tape.backward import beside, delivered
from autobit.tape.nodes import Leaf, Node, next_turn
from autobit.tape.views import node_of
from autobit.tensor import Tensor
from autobit.transforms.tangents import (
    checked_dual,
    dual_level,
    replace_tangents,
    tangents_within,
)

Function = Callable[..., Any]
Argnums = int | tuple[int, ...]


def tensors_in(op: str, what: str, tree: Any) -> list[Tensor]:
    leaves = trees.leaves_of(tree)
    if not leaves or not all(isinstance(x, Tensor) for x in leaves):
        kinds = [type(x).__name__ for x in leaves]
        raise RuntimeError(
            f"{op}: the {what} are {kinds}; expected tensors, alone or in tuples, lists and dicts"
        )
    return leaves


def of_arguments(
    op: str, func: Function, argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Function, Any]:
    """`func` as a function of one tree, and that tree: what `argnums` picks from the arguments."""
    given = argnums if isinstance(argnums, tuple) else (argnums,)
    places = [n % len(args) for n in given if type(n) is int and -len(args) <= n < len(args)]
    if not given or len(set(places)) != len(given):
        raise RuntimeError(
            f"{op}: argnums is {argnums!r} for {len(args)} positional arguments; "
            "pass the position of one, or a tuple of different positions"
        )

    def call(picked: Any) -> Any:
        new = dict(zip(places, picked if isinstance(argnums, tuple) else (picked,)))
        return func(*[new.get(n, x) for n, x in enumerate(args)], **kwargs)

    return call, tuple([args[n] for n in places]) if isinstance(argnums, tuple) else args[places[0]]


def split_aux(op: str, returned: Any, has_aux: bool) -> tuple[Any, Any]:
    if not has_aux:
        return returned, None
    if not (isinstance(returned, tuple) and len(returned) == 2):
        raise RuntimeError(f"{op}: has_aux is set; return a tuple (output, aux) from the function")
    return returned


def _like(op: str, what: str, given: Any, tree: Any) -> list[Tensor]:
    """The leaves of `given`, in the order of those of `tree`."""
    tensors_in(op, what, given)
    leaves = trees.matched(given, tree)
    if leaves is None:
        raise RuntimeError(
            f"{op}: the {what} are nested like {trees.describe(given)}; "
            f"pass them like {trees.describe(tree)}"
        )
    return leaves


class Recording:
    """One call of a function, on the tape whatever the grad mode.

    What it hands back has a history only if the caller records, and the tape leads out of the call.
    """

    def __init__(self, op: str, func: Function, primals: Any, has_aux: bool) -> None:
        catch_up()  # or the nodes of earlier calls would be made after the start
        self._op, self._primals, self._start = op, primals, next_turn()
        self._variables = [self._variable(x) for x in tensors_in(op, "inputs", primals)]
        self._ends = [node_of(x) for x in self._variables]
        self._enclosed: set[Node | None] = {None}  # the nodes that are known not to lead out
        with switched(grad_enabled=True, recording=True, recordings=(*current.recordings, self)):
            returned = func(trees.refilled(primals, self._variables))
        self._output, self._aux = split_aux(op, returned, has_aux)
        self.outputs = tensors_in(op, "outputs", self._output)
        self._roots = [node_of(x) for x in self.outputs]
        self._leads_out = self._lead_out(self.outputs)

    def _variable(self, x: Tensor) -> Tensor:
        """A tensor of its own, so that other uses of `x` are not differentiated with it."""
        if not is_inexact(x):
            raise RuntimeError(f"{self._op}: an input is {x.dtype}; convert it with .float()")
        return SLICE(x, key=(...,)).requires_grad_()

    def _lead_out(self, tensors: Sequence[Any]) -> bool:
        """Whether the tensors or their tangents depend on a leaf that is not one of ours."""
        tensors = [x for x in tensors if isinstance(x, Tensor)]
        tensors += [tangent for x in tensors for tangent in tangents_within(x)]
        pending = [node for node in map(node_of, tensors) if node and node not in self._enclosed]
        seen = {*self._enclosed, *pending}
        while pending:
            node = pending.pop()
            if node.turn > self._start or (type(node) is Leaf and node not in self._ends):
                return True
            for parent in node.parents:
                if parent is not None and parent not in seen:
                    seen.add(parent)
                    pending.append(parent)
        self._enclosed = seen
        return False

    def _released(self, tree: Any, leads_out: bool) -> Any:
        if current.recording and leads_out:
            return tree
        return trees.mapped(lambda x: alias(x) if isinstance(x, Tensor) else x, tree)

    @property
    def output(self) -> Any:
        return self._released(self._output, self._leads_out)

    @property
    def aux(self) -> Any:
        return self._released(self._aux, self._lead_out(trees.leaves_of(self._aux)))

    def pull_back(
        self, cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None
    ) -> Any:
        given = _like(self._op, "cotangents", cotangents, self._output)
        for x, seed in zip(self.outputs, given):
            if x.shape != seed.shape or x.is_complex() != seed.is_complex():
                raise RuntimeError(
                    f"{self._op}: got a {seed.dtype} cotangent of shape {list(seed.shape)} for a "
                    f"{x.dtype} output of shape {list(x.shape)}; pass one like the output"
                )
        if elsewhere:
            given = [beside(self._op, "a cotangent", *pair) for pair in zip(given, self.outputs)]
        if create_graph is None:
            create_graph = current.recording and (
                self._leads_out
                or any(x.requires_grad for seed in given for x in (seed, *tangents_within(seed)))
            )
        if create_graph:
            for outer in current.recordings:  # our tape is older than theirs, yet no way out of it
                outer._enclosed |= self._enclosed
        seeds = [(root, seed) for root, seed in zip(self._roots, given) if root]
        ends: Any = self._ends
        found = engine.gradients(seeds, set(ends), retain_graph or create_graph, create_graph)
        grads = [
            found[end] if end in found else x.new_zeros(x.shape)
            for x, end in zip(self._variables, ends)
        ]
        if elsewhere:
            grads = [delivered(self._op, *pair) for pair in zip(grads, self._variables)]
        return trees.refilled(self._primals, grads)


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function from cotangents like that output to gradients of `primals`.

    With `has_aux`, `func` returns `(output, aux)`, and `aux` comes third.
    """
    call = Recording("vjp", lambda args: func(*args), primals, has_aux)
    return (call.output, call.pull_back, call.aux) if has_aux else (call.output, call.pull_back)


def linearize(func: Function, *primals: Any) -> tuple[Any, Function]:
    """`func(*primals)`, and a function from tangents like `primals` to those of that output.

    `func` runs only this once. The derivative is the transpose of its backward pass, so that must
    be differentiable itself.
    """
    op = "linearize"
    call = Recording(op, lambda args: func(*args), primals, False)
    if not all(map(is_inexact, call.outputs)):
        kinds = [x.dtype for x in call.outputs]
        raise RuntimeError(f"{op}: the outputs are {kinds}; return floating point or complex ones")
    zeros = trees.refilled(call.output, [x.new_zeros(x.shape) for x in call.outputs])
    transposed = Recording(op, functools.partial(call.pull_back, create_graph=True), zeros, False)
    forms = [(x.dtype, list(x.shape)) for x in transposed.outputs]

    def push_forward(*tangents: Any) -> Any:
        given = [(x.dtype, list(x.shape)) for x in _like(op, "tangents", tangents, primals)]
        if given != forms:
            raise RuntimeError(f"{op}: the tangents are {given}; pass {forms}, like the primals")
        return transposed.pull_back(tangents)

    return call.output, push_forward


def _scalar_call(op: str, func: Function, primals: Any, has_aux: bool) -> tuple[Any, Recording]:
    call = Recording(op, func, primals, has_aux)
    value = call.output
    if not isinstance(value, Tensor) or value.ndim or value.is_complex():
        what = trees.describe(value)
        if isinstance(value, Tensor):
            what = f"{value.dtype} of shape {list(value.shape)}"
        raise RuntimeError(
            f"{op}: the function returned {what}; return a real scalar tensor, or use has_aux, "
            "vjp or jacrev"
        )
    return call.pull_back(value.new_ones(()), retain_graph=False), call


def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of a real scalar function, for the arguments at `argnums`, nested as they are.

    With `has_aux`, `func` returns `(output, aux)`, and the new function `(gradient, aux)`.
    """

    @functools.wraps(func, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        found, call = _scalar_call(
            "grad", *of_arguments("grad", func, argnums, args, kwargs), has_aux
        )
        return (found, call.aux) if has_aux else found

    return gradient


def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Like `grad`, but the new function returns the gradient and what `func` returned."""
    op = "grad_and_value"

    @functools.wraps(func, updated=())
    def both(*args: Any, **kwargs: Any) -> Any:
        found, call = _scalar_call(op, *of_arguments(op, func, argnums, args, kwargs), has_aux)
        return found, (call.output, call.aux) if has_aux else call.output

    return both


def jvp(
    func: Function,
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    strict: bool = False,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """`func(*primals)`, and its derivative along `tangents`, in forward mode.

    With `has_aux`, `func` returns `(output, aux)`, and `aux` comes third. With `strict`, an output
    that does not depend on the inputs is an error.
    """
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: primals is a {type(primals).__name__}; pass a tuple")
    inputs, steps = (
        tensors_in("jvp", "primals", primals),
        _like("jvp", "tangents", tangents, primals),
    )
    with dual_level() as level:
        duals = [checked_dual("jvp", level, *pair) for pair in zip(inputs, steps)]
        before = [(x._version, x._dual) for x in duals]
        output, aux = split_aux("jvp", func(*trees.refilled(primals, duals)), has_aux)
        values = tensors_in("jvp", "outputs", output)
        found = list(map(level.tangent_of, values))
    for primal, x, (version, dual) in zip(inputs, duals, before):
        if current.duals and x._version != version and x._dual is not dual:
            # A write to an argument has reached the caller's tensor, so its tangents follow.
            replace_tangents(primal, {older: older.tangent_of(x) for older in current.duals})
    if strict and any(tangent is None for tangent in found):
        raise RuntimeError(
            "jvp: an output is independent of the inputs; pass strict=False for zeros"
        )
    pushed = [
        x.new_zeros(x.shape) if tangent is None else tangent for x, tangent in zip(values, found)
    ]
    return (output, trees.refilled(output, pushed), aux)[: 2 + has_aux]
