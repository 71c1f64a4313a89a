"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from autobit.ops.host import live_numbers
from autobit.optim.optimizer import Group, Optimizer, Params, check_option, refuse_differentiable
from autobit.optim.updates import blend

__all__ = ["SGD"]


class SGD(Optimizer):
    """Gradient descent, with optional momentum and weight decay.

    `foreach` and `fused` choose among implementations in PyTorch; here there is one.
    """

    def __init__(
        self,
        params: Params,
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
        options = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay}
        for name, value in options.items():
            check_option("SGD", name, value)
        refuse_differentiable("SGD", differentiable)
        if nesterov and (not momentum or dampening):
            raise ValueError(
                f"SGD: got nesterov with momentum={momentum} and dampening={dampening}; "
                "it needs a momentum and no dampening"
            )
        flags = {"nesterov": nesterov, "maximize": maximize, "foreach": foreach, "fused": fused}
        super().__init__(params, {**options, "dampening": dampening, **flags})

    def _update(self, group: Group, params: list[Any]) -> None:
        descent, momentum, share, decay = live_numbers(
            lambda: (-group["lr"], group["momentum"], 1 - group["dampening"], group["weight_decay"])
        )
        for param in params:
            grad = param._grad.neg_view() if group["maximize"] else param._grad
            if group["weight_decay"]:
                grad = blend(grad.clone(), param, 1.0, decay)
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
