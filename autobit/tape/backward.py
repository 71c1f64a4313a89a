"""`backward` and `grad`: their arguments checked, and handed to the engine."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from autobit.core.base import TensorBase, check_on_device, layout_of
from autobit.core.deferring import (
    Frozen,
    awake_for_pass,
    heaviness,
    is_first_pass,
    note_heaviness,
    plainly,
)
from autobit.core.layout import elsewhere
from autobit.core.modes import call_switched, grad_modes
from autobit.core.storage import no_values_error
from autobit.tape import engine
from autobit.tape.callbacks import then_callbacks
from autobit.tape.edges import GradientEdge, tensor_at
from autobit.tape.nodes import Node
from autobit.tape.stages import in_stages
from autobit.tape.views import edge_to, node_of

if TYPE_CHECKING:
    from autobit.tensor import Tensor

Tensors: TypeAlias = "Tensor | GradientEdge | Iterable[Tensor | GradientEdge]"
Inputs: TypeAlias = "Tensors | Mapping[str, Tensor]"
OptionalTensors: TypeAlias = "Tensor | Iterable[Tensor | None] | None"


def _listed(op: str, name: str, given: Any) -> list[Any]:
    if isinstance(given, TensorBase):
        return [given]
    if type(given) is GradientEdge:
        given = [given]
    elif not hasattr(given, "__iter__"):
        raise TypeError(f"{op}: {name} is {given!r}; pass a tensor or a sequence of tensors")
    return [tensor_at(op, x) if type(x) is GradientEdge else x for x in given]


def _targets(op: str, inputs: Inputs) -> list[tuple[Node, Tensor]]:
    tensors = _listed(op, "inputs", inputs.values() if isinstance(inputs, Mapping) else inputs)
    if not tensors:
        raise RuntimeError(f"{op}: inputs is empty; pass at least one tensor")
    return list(zip(_nodes(op, "inputs", tensors), tensors))


def _nodes(op: str, name: str, tensors: list[Tensor]) -> list[Node]:
    nodes = []
    for position, tensor in enumerate(tensors):
        layout_of(op, tensor)
        node = node_of(tensor)
        if node is None:
            raise RuntimeError(
                f"{op}: element {position} of {name} does not require grad and does not have a "
                "grad_fn; call requires_grad_() on the inputs, and compute outside no_grad"
            )
        nodes.append(node)
    return nodes


def _seed(op: str, output: Tensor, given: Tensor | None) -> Tensor:
    if given is None:
        if output._layout.size != 1 or output._dtype.is_complex:
            kind = "real scalar" if output._layout.size == 1 else "scalar"
            raise RuntimeError(
                f"{op}: grad can be implicitly created only for {kind} outputs, got {output.dtype} "
                f"of shape {list(output.shape)}; reduce it to a real loss, or pass a gradient"
            )
        return output._filled_like(1, output._layout.shape)
    shape = layout_of(op, given).shape
    if shape != output._layout.shape or given._dtype.is_complex != output._dtype.is_complex:
        raise RuntimeError(
            f"{op}: mismatch between a {given.dtype} gradient of shape {list(shape)} and its "
            f"{output.dtype} output of shape {list(output.shape)}; pass a gradient like the output"
        )
    return beside(op, "a gradient", given, output) if elsewhere else given


def _seeds(op: str, outputs: Tensors, grads: OptionalTensors) -> engine.Seeds:
    is_single = isinstance(outputs, TensorBase) and (grads is None or isinstance(grads, TensorBase))
    if is_single and (node := edge_to(outputs)):
        return [(node, _seed(op, outputs, grads))]  # type: ignore[arg-type]
    tensors = _listed(op, "tensors", outputs)
    given = [None] * len(tensors) if grads is None else _listed(op, "the gradients", grads)
    if len(given) != len(tensors):
        raise RuntimeError(
            f"{op}: got {len(tensors)} tensors and {len(given)} gradients; pass one for each"
        )
    nodes = _nodes(op, "tensors", tensors)
    return [(node, _seed(op, x, grad)) for node, x, grad in zip(nodes, tensors, given)]


def beside(op: str, name: str, derivative: Tensor, tensor: Tensor) -> Tensor:
    """A user's gradient or tangent, on its tensor's device. A 0-dim one may come from the CPU."""
    if derivative.is_cpu and not tensor.is_cpu and not derivative._layout.ndim:
        return derivative.to(tensor.device)
    check_on_device(op, name, derivative, tensor.device)
    return derivative


def delivered(op: str, grad: Tensor, tensor: Tensor) -> Tensor:
    """What a backward pass found for a tensor. Nodes know no device, so it is checked here."""
    if tensor.is_cpu and grad.is_cuda and not grad._layout.ndim:
        return grad.cpu()
    if tensor.is_cpu and grad.is_meta:
        what = f"{op}: the gradient of a CPU tensor of shape {list(tensor.shape)}"
        raise no_values_error(what, grad.device)
    return beside(op, "a gradient that a hook or a custom backward returned", grad, tensor)


def _fill_grads(
    found: dict[Node, Tensor],
    owner_of: Callable[[Node], Tensor | None],
    seeds: engine.Seeds,
    create_graph: bool,
) -> None:
    owned = [(x, grad) for node, grad in found.items() if (x := owner_of(node)) is not None]
    if elsewhere:
        owned = [(x, delivered("backward", grad, x)) for x, grad in owned]
    if owned:
        engine.accumulate(owned, seeds, create_graph)


def backward(
    tensors: Tensors,
    grad_tensors: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Inputs | None = None,
) -> None:
    """Add the gradient of `tensors` to `.grad` of every leaf, or of `inputs` alone.

    A tensor that is not a real scalar needs an entry in `grad_tensors`. The tape is freed on the
    way unless `retain_graph` is set; `create_graph` records the backward pass itself.
    """
    retain = create_graph if retain_graph is None else retain_graph
    then_callbacks(
        create_graph, _offer_backward, tensors, grad_tensors, inputs, retain, create_graph
    )


def _offer_backward(tensors: Tensors, *start: Any) -> None:
    (_, inputs, _, create_graph), walk = start, NotImplemented
    if (stream := awake_for_pass(create_graph)) is not None and _are_known_leaves(stream, inputs):
        walk = in_stages(stream, _ALL_GRADS, tensors, start, _old_grads, _set_grads)
    if type(walk) is list:
        call_switched(grad_modes(create_graph, False), engine.after_accumulation, walk)
    else:
        plainly(_backward, walk, tensors, start)


def _are_known_leaves(stream: Any, inputs: Inputs | None) -> bool:
    """Whether only the `.grad` of leaves that the stream knows can change."""
    if inputs is None:
        return True
    listed = [inputs] if isinstance(inputs, TensorBase) else inputs
    known = {*map(id, stream.leaves()[0])}
    return type(listed) in (list, tuple) and known.issuperset(map(id, listed))


def _walk_from(
    op: str, outputs: Tensors, grads: OptionalTensors, inputs: Any, *flags: bool
) -> engine.Walk:
    seeds = _seeds(op, outputs, grads)
    targets = None if inputs is None and op == "backward" else dict(_targets(op, inputs))
    return engine.Walk(seeds, targets, *flags)


def _heaviness_of(walk: engine.Walk) -> int:
    shapes = [getattr(node, "shape", ()) for node in walk.reached()]
    return heaviness(sum(map(math.prod, shapes)), len(shapes))


def _finished(walk: engine.Walk) -> engine.Walk:
    if not walk.records and is_first_pass():
        note_heaviness(_heaviness_of(walk))
    call_switched(walk.modes, walk.advance)
    return walk


def _backward(walk: Any, tensors: Tensors, start: tuple[Any, ...]) -> None:
    if walk is NotImplemented:
        walk = _finished(_walk_from("backward", tensors, *start))
    elif walk.targets:
        # The stream may have built the walk, and then on twins of the tensors.
        walk.targets = dict(_targets("backward", start[1]))
    owners = walk.targets
    owner_of = (lambda n: owners.get(n, engine.retainer_of(n))) if owners else engine.owner_of
    _fill_grads(walk.found, owner_of, walk.seeds, walk.records)


def _old_grads(leaves: list[Tensor]) -> list[Any]:
    return [[x._grad for x in leaves]]


def _new_grads(walk: engine.Walk, leaves: list[Tensor], olds: list[Any]) -> list[Tensor | None]:
    """The `.grad` that each leaf is to have, if the pass has reached it."""

    def add_up() -> list[Tensor | None]:
        grads = [walk.found.pop(x._node, None) for x in leaves]  # type: ignore[arg-type]
        return [
            None if grad is None else engine.summed(leaf, old, grad, walk.seeds)
            for leaf, old, grad in zip(leaves, olds, grads)
        ]

    return call_switched(grad_modes(walk.records, False), add_up)


def _set_grads(leaves: list[Tensor], grads: list[Tensor | None]) -> list[Tensor]:
    """Returns those of the leaves that may have hooks to call next, in the order of a walk.

    If one has any, all may, since a hook can give one to a leaf that comes later.
    """
    reached, is_watched = [], False
    for leaf, grad in zip(leaves, grads):
        if grad is not None:
            leaf._grad = grad
            if leaf._trace is None:
                reached.append(leaf)
                is_watched = is_watched or leaf._node.watchers is not None  # type: ignore[union-attr]
    return sorted(reached, key=lambda x: x._node.turn) if is_watched else []  # type: ignore[union-attr]


_ALL_GRADS = Frozen([_new_grads, functools.partial(_walk_from, "backward")])


def grad(
    outputs: Tensors,
    inputs: Inputs,
    grad_outputs: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
) -> Any:
    """`autograd.grad`, for one gradient of each output."""
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True contradicts allow_unused=False; drop one")
    retain = create_graph if retain_graph is None else retain_graph
    if not isinstance(inputs, (TensorBase, Mapping, tuple, list)) and hasattr(inputs, "__iter__"):
        inputs = list(inputs)  # it is gone through more than once
    start = grad_outputs, inputs, retain, create_graph
    wanted = inputs, allow_unused, materialize_grads
    return then_callbacks(create_graph, _offer_grad, outputs, start, wanted)


def _offer_grad(outputs: Tensors, start: tuple[Any, ...], wanted: tuple[Any, ...]) -> Any:
    create_graph, materialize_grads, walk = start[-1], wanted[-1], NotImplemented
    if (stream := awake_for_pass(create_graph)) is not None and not materialize_grads:
        walk = in_stages(stream, _SOME_GRADS, outputs, start, lambda _: wanted, lambda _, x: x)
        if walk is not NotImplemented and type(walk) is not engine.Walk:
            return walk
    return plainly(_grad, walk, outputs, start, wanted)


def _grad(walk: Any, outputs: Tensors, start: tuple[Any, ...], wanted: tuple[Any, ...]) -> Any:
    if walk is NotImplemented:
        walk = _finished(_walk_from("grad", outputs, *start))
    grads = _picked(walk, [], *wanted)
    _fill_grads(walk.found, engine.retainer_of, walk.seeds, walk.records)
    return grads


def _picked(
    walk: engine.Walk,
    leaves: list[Tensor],
    inputs: Inputs,
    allow_unused: bool | None,
    materialize_grads: bool,
) -> Any:
    grads = []
    for position, (node, tensor) in enumerate(_targets("grad", inputs)):
        result = walk.found.get(node)
        if result is None and materialize_grads:
            result = tensor.new_zeros(tensor.shape).requires_grad_(walk.records)
        elif result is None and not allow_unused:
            raise RuntimeError(
                f"grad: input {position} appears to not have been used in the graph; "
                "set allow_unused=True to get None for it"
            )
        elif result is not None and elsewhere:
            result = delivered("grad", result, tensor)
        grads.append(result)
    return dict(zip(inputs, grads)) if isinstance(inputs, Mapping) else tuple(grads)


_SOME_GRADS = Frozen([_picked, functools.partial(_walk_from, "grad")])
