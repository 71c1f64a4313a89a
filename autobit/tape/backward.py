"""`backward` and `grad`: their arguments checked, and handed to the engine."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from autobit.core.base import TensorBase, check_on_device, layout_of
from autobit.core.deferring import BACKWARD_BEATS, awake, plainly
from autobit.core.layout import elsewhere
from autobit.core.modes import call_switched, grad_modes
from autobit.core.storage import no_values_error
from autobit.tape import engine
from autobit.tape.nodes import Node
from autobit.tape.views import node_of

if TYPE_CHECKING:
    from autobit.tensor import Tensor

Tensors: TypeAlias = "Tensor | Iterable[Tensor]"
Inputs: TypeAlias = "Tensors | Mapping[str, Tensor]"
OptionalTensors: TypeAlias = "Tensor | Iterable[Tensor | None] | None"


def _listed(op: str, name: str, given: Any) -> list[Any]:
    if isinstance(given, TensorBase):
        return [given]
    if not hasattr(given, "__iter__"):
        raise TypeError(f"{op}: {name} is {given!r}; pass a tensor or a sequence of tensors")
    return list(given)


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
    if is_single and (node := node_of(outputs)):  # type: ignore[arg-type]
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
    if tensor.is_cpu and not grad.is_cpu:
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
    if (stream := awake(BACKWARD_BEATS)) is not None and inputs is None:
        with engine.accumulating():
            leaves = stream.leaves()
            olds = [x._grad for x in leaves]
            new = stream.differentiate(
                _new_grads, tensors, leaves, olds, grad_tensors, retain, create_graph
            )
            for leaf, new_grad in () if new is NotImplemented else zip(leaves, new):
                if new_grad is not None:
                    leaf._grad = new_grad
        if new is not NotImplemented:
            return stream.after_backward(retain)
    plainly(_backward, tensors, grad_tensors, retain, create_graph, inputs)


def _new_grads(
    tensors: Tensors,
    leaves: list[Tensor],
    olds: list[Tensor | None],
    grad_tensors: OptionalTensors,
    retain: bool,
    create_graph: bool,
) -> list[Tensor | None]:
    """`backward` for the stream: the `.grad` that each leaf is to have, if the pass reaches it."""
    seeds = _seeds("backward", tensors, grad_tensors)
    found = engine.gradients(seeds, None, retain, create_graph)

    def add_up() -> list[Tensor | None]:
        grads = [found.pop(x._node, None) for x in leaves]  # type: ignore[arg-type]
        return [
            None if grad is None else engine.summed(leaf, old, grad, seeds)
            for leaf, old, grad in zip(leaves, olds, grads)
        ]

    return call_switched(grad_modes(create_graph, False), add_up)


def _backward(
    tensors: Tensors,
    grad_tensors: OptionalTensors,
    retain: bool,
    create_graph: bool,
    inputs: Inputs | None,
) -> None:
    seeds = _seeds("backward", tensors, grad_tensors)
    if inputs is None:
        found = engine.gradients(seeds, None, retain, create_graph)
        _fill_grads(found, engine.owner_of, seeds, create_graph)
    else:
        owners = dict(_targets("backward", inputs))
        found = engine.gradients(seeds, owners, retain, create_graph)
        _fill_grads(found, lambda n: owners.get(n, engine.retainer_of(n)), seeds, create_graph)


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
    others = inputs, grad_outputs, retain, create_graph, allow_unused, materialize_grads
    if (stream := awake(BACKWARD_BEATS)) is not None and not materialize_grads:
        grads = stream.differentiate(_grad, outputs, stream.leaves(), *others)
        if grads is not NotImplemented:
            stream.after_backward(retain)
            return grads
    return plainly(_grad, outputs, [], *others)


def _grad(
    outputs: Tensors,
    leaves: list[Tensor],
    inputs: Inputs,
    grad_outputs: OptionalTensors,
    retain: bool,
    create_graph: bool,
    allow_unused: bool | None,
    materialize_grads: bool,
) -> Any:
    """`leaves` tell the stream that none of those within reach has a hook."""
    seeds = _seeds("grad", outputs, grad_outputs)
    targets = _targets("grad", inputs)
    found = engine.gradients(seeds, dict(targets), retain, create_graph)
    grads = []
    for position, (node, tensor) in enumerate(targets):
        result = found.get(node)
        if result is None and materialize_grads:
            result = tensor.new_zeros(tensor.shape).requires_grad_(create_graph)
        elif result is None and not allow_unused:
            raise RuntimeError(
                f"grad: input {position} appears to not have been used in the graph; "
                "set allow_unused=True to get None for it"
            )
        elif result is not None and elsewhere:
            result = delivered("grad", result, tensor)
        grads.append(result)
    _fill_grads(found, engine.retainer_of, seeds, create_graph)
    return dict(zip(inputs, grads)) if isinstance(inputs, Mapping) else tuple(grads)
