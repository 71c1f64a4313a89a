"""`autograd.grad`, which can also take a batch of gradients for each output."""

from __future__ import annotations

import warnings
from typing import Any

from autobit.core import trees
from autobit.tape import backward
from autobit.tensor import Tensor
from autobit.transforms.vmap import vmap


def grad(
    outputs: backward.Tensors,
    inputs: backward.Inputs,
    grad_outputs: backward.OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """The gradient of `outputs` for each of `inputs`: a tuple, or a dict for a dict.

    No `.grad` changes, except where `retain_grad` asked for it. An input that the outputs do not
    depend on is an error, unless `allow_unused` makes its gradient None, or `materialize_grads`
    makes it zero. With `is_grads_batched`, the first dimension of each of `grad_outputs` is mapped
    over, and leads each result.
    """
    if not only_inputs:
        message = "grad: only_inputs is obsolete and has no effect; use backward to fill .grad"
        warnings.warn(message, FutureWarning, stacklevel=2)

    def pull_back(seeds: backward.OptionalTensors) -> Any:
        flags: Any = {"allow_unused": allow_unused, "materialize_grads": materialize_grads}
        return backward.grad(outputs, inputs, seeds, retain_graph, create_graph, **flags)

    if not is_grads_batched:
        return pull_back(grad_outputs)
    if grad_outputs is None:
        raise RuntimeError(
            "grad: is_grads_batched needs grad_outputs; pass a batch for each output"
        )
    batches = [grad_outputs] if isinstance(grad_outputs, Tensor) else list(grad_outputs)
    found = []

    def those_used(*seeds: Tensor | None) -> list[Tensor]:
        found.append(pull_back(seeds))
        return [x for x in trees.leaves_of(found[0]) if x is not None]

    used = iter(vmap(those_used, tuple([None if x is None else 0 for x in batches]))(*batches))
    return trees.mapped(lambda x: None if x is None else next(used), found[0])
