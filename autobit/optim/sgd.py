"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from autobit.optim.on_lists import step_on_lists
from autobit.optim.optimizer import Group, Numbers, Optimizer, ParamsT, checked
from autobit.optim.updates import blend, gradient
from autobit.tensor import Tensor

__all__ = ["SGD"]


class SGD(Optimizer):
    """Gradient descent, with optional momentum and weight decay."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        options = checked(self, differentiable, lr=lr, momentum=momentum, weight_decay=weight_decay)
        if nesterov and (not momentum or dampening):
            raise ValueError(
                f"SGD: got nesterov with momentum={momentum} and dampening={dampening}; "
                "it needs a momentum and no dampening"
            )
        flags = {"nesterov": nesterov, "maximize": maximize, "foreach": foreach, "fused": fused}
        super().__init__(params, {**options, "dampening": dampening, **flags})

    @staticmethod
    def _coefficients(group: Group) -> tuple[float, ...]:
        return -group["lr"], group["momentum"], 1 - group["dampening"], group["weight_decay"]

    def _update(self, group: Group, params: list[Any], numbers: Numbers) -> None:
        descent, momentum, share, decay = numbers
        for param in params:
            grad = gradient(param, group, decay)
            if group["momentum"]:
                state = self.state[param]
                velocity = state.get("momentum_buffer")
                if velocity is None:
                    velocity = state["momentum_buffer"] = grad.clone()
                else:
                    blend(velocity, grad, momentum, share)
                grad = (
                    blend(grad.clone(), velocity, 1.0, momentum) if group["nesterov"] else velocity
                )
            blend(param, grad, 1.0, descent)


def sgd(
    params: list[Tensor],
    d_p_list: list[Tensor],
    momentum_buffer_list: list[Tensor | None],
    has_sparse_grad: bool = False,
    foreach: bool | None = None,
    fused: bool | None = None,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    *,
    weight_decay: float,
    momentum: float,
    lr: float,
    dampening: float,
    nesterov: bool,
    maximize: bool,
) -> None:
    """One step of `SGD`, in place. A None among the buffers is replaced by a new one."""
    group: Group = {"lr": lr, "momentum": momentum, "dampening": dampening, "nesterov": nesterov}
    group.update(weight_decay=weight_decay, maximize=maximize)
    group.update(grad_scale=grad_scale, found_inf=found_inf)
    state = {"momentum_buffer": momentum_buffer_list} if momentum else {}
    states = step_on_lists(SGD, group, params, d_p_list, **state)
    if momentum:
        momentum_buffer_list[:] = [x["momentum_buffer"] for x in states]
