"""What the functional forms of the optimizers, such as `adam.adam`, share."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from autobit.core.modes import call_switched, current, grad_modes
from autobit.optim.optimizer import Group, Optimizer
from autobit.tensor import Tensor


def step_on_lists(
    kind: type[Optimizer], group: Group, params: list[Any], grads: list[Any], **state: list[Any]
) -> list[dict[str, Tensor]]:
    """One step of an optimizer whose state the caller keeps, in a list for each key.

    It returns the states, which may have gained tensors.
    """
    name, lengths = kind.__name__.lower(), [*map(len, (params, grads, *state.values()))]
    if len(set(lengths)) > 1:
        raise RuntimeError(f"{name}: the lists have lengths {lengths}; give each parameter an item")
    if group.pop("grad_scale") is not None or group.pop("found_inf") is not None:
        raise RuntimeError(f"{name}: got grad_scale or found_inf; unscale the gradients first")
    if not all(isinstance(x, Tensor) for x in state.get("step", ())):
        raise RuntimeError(f"{name}: state_steps holds a number; pass tensors of one element")
    if group.pop("differentiable", False):
        raise NotImplementedError(f"{name}: got differentiable=True; use the class {kind.__name__}")
    twins = [param.detach() for param in params]
    optimizer = object.__new__(kind)
    optimizer.defaults = group
    optimizer.state = defaultdict(dict)
    for n, twin in enumerate(twins):
        twin.grad = grads[n]
        optimizer.state[twin] = {key: xs[n] for key, xs in state.items() if xs[n] is not None}
    call_switched(grad_modes(False, current.inference), optimizer._step_group, group, twins)
    return [optimizer.state[twin] for twin in twins]
