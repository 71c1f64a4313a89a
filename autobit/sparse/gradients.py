"""A sparse tensor's place on the tape, which is that of its values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autobit.core import gates
from autobit.core.base import layout_of
from autobit.core.dtypes import is_inexact
from autobit.sparse.arithmetic import rebind
from autobit.sparse.conversion import from_entries, without_repeats
from autobit.sparse.fields import unsupported
from autobit.sparse.tensor import (
    HANDLERS,
    SparseTensor,
    handles,
    pattern_of,
    values_at,
    with_values,
)
from autobit.tape import backward
from autobit.tensor import Tensor

gates.overridable({**vars(backward)}, ["backward", "grad"])


def _as_sparse(input: Tensor, grad: Tensor | None) -> Tensor | None:
    """From the gradient of the values to that of the tensor."""
    if grad is None or not isinstance(input, SparseTensor):
        return grad
    pattern = pattern_of("grad", input)
    if pattern.has_repeats:  # each of them has the whole gradient of their place
        places, first, _ = pattern.groups
        return from_entries(input._kind, places, grad[first], input._layout.shape)
    result = with_values(input, grad)
    result._coalesced = pattern.is_coalesced
    return result


def _for_values(op: str, input: Tensor, grad: Tensor | None) -> Tensor | None:
    if grad is None or not isinstance(input, SparseTensor):
        return grad.to_dense() if isinstance(grad, SparseTensor) else grad
    if layout_of(op, grad).shape != input._layout.shape:
        raise RuntimeError(
            f"{op}: got a gradient of shape {list(grad.shape)} for a sparse tensor of shape "
            f"{list(input.shape)}; pass one of the same shape"
        )
    return values_at(pattern_of(op, input), input.dense_dim(), grad)


@handles("requires_grad_")
def _requires_grad(input: SparseTensor, requires_grad: bool = True) -> Tensor:
    is_new = requires_grad is True and not input.requires_grad
    if is_new and is_inexact(input.dtype) and pattern_of("requires_grad_", input).has_repeats:
        # With one value for each place, `.grad` can be on the memory of the values' gradient.
        rebind(input, without_repeats("requires_grad_", input))
    input._entries.requires_grad_(requires_grad)
    return input


@handles("grad.set")
def _set_grad(input: SparseTensor, grad: Tensor | None) -> None:
    input._entries.grad = _for_values("grad", input, grad)


@handles("data.set")
def _set_data(input: SparseTensor, source: Tensor) -> None:
    if not isinstance(source, SparseTensor):
        raise unsupported("data", "giving a sparse tensor dense data")
    if pattern_of("data", input) is pattern_of("data", source):
        input._entries.data = source._entries
        input._layout, input._index_tensors = source._layout, source._index_tensors
    elif input.is_leaf:
        rebind(input, without_repeats("data", source.data))
    else:
        raise unsupported("data", "changing the entries of a sparse tensor that is on the tape")


@handles("register_hook")
def _register_hook(input: SparseTensor, hook: Callable[[Any], Tensor | None]) -> Any:
    twin = input.detach()  # or the node would hold its own tensor
    return input._entries.register_hook(
        lambda grad: _for_values("register_hook", twin, hook(_as_sparse(twin, grad)))
    )


@handles("detach_")
def _detach(input: SparseTensor) -> Tensor:
    input._entries.detach_()
    return input


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, Tensor) else list(given)


def _dense_parts(given: Any) -> list[Any]:
    return [x._entries if isinstance(x, SparseTensor) else x for x in _listed(given)]


def _seeds(op: str, outputs: Any, grads: Any) -> tuple[list[Any], list[Any]]:
    tensors = _listed(outputs)
    given = [None] * len(tensors) if grads is None else _listed(grads)
    for x, seed in zip(tensors, given):
        if seed is None and isinstance(x, SparseTensor) and x.numel() != 1:
            raise RuntimeError(
                f"{op}: grad can be implicitly created only for scalar outputs, got a sparse "
                f"tensor of shape {list(x.shape)}; reduce it to a loss, or pass a gradient"
            )
    seeds = [_for_values(op, x, seed) for x, seed in zip(tensors, given)]
    return _dense_parts(tensors), seeds + given[len(tensors) :]


@handles("backward")
def _backward(
    tensors: Any,
    gradient: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Any = None,
    grad_tensors: Any = None,
) -> None:
    roots, seeds = _seeds("backward", tensors, grad_tensors if gradient is None else gradient)
    inputs = inputs.values() if isinstance(inputs, dict) else inputs
    wanted = None if inputs is None else _dense_parts(inputs)
    backward.backward(roots, seeds, retain_graph, create_graph, inputs=wanted)


@handles("grad")
def _grad(outputs: Any, inputs: Any, grad_outputs: Any = None, *args: Any, **kwargs: Any) -> Any:
    roots, seeds = _seeds("grad", outputs, grad_outputs)
    wanted = _listed(inputs.values() if isinstance(inputs, dict) else inputs)
    found = backward.grad(roots, _dense_parts(wanted), seeds, *args, **kwargs)
    grads = tuple(map(_as_sparse, wanted, found))
    return dict(zip(inputs, grads)) if isinstance(inputs, dict) else grads


HANDLERS["data.get"] = lambda input: with_values(input, input._entries.data, is_view=True)
HANDLERS["grad.get"] = lambda input: _as_sparse(input, input._entries.grad)
HANDLERS["retain_grad"] = lambda input: input._entries.retain_grad()
