"""Adam, and its variant with decoupled weight decay."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.optim.on_lists import step_on_lists
from autobit.optim.optimizer import Group, Numbers, Optimizer, ParamsT, checked
from autobit.optim.updates import (
    UNBIASED,
    blend,
    blend_square,
    gradient,
    once_for_each_count,
    update,
)
from autobit.tensor import Tensor

__all__ = ["Adam", "AdamW"]

_keep_larger = update("keep_larger", 2, np.maximum)
adam_step = update(
    "adam_step",
    3,
    lambda x, mean, square, keep, rate, correction, eps: (
        keep * x - rate * (mean / (np.sqrt(square * correction) + eps))
    ),
)


def coefficients(group: Group) -> tuple[float, ...]:
    lr, (beta1, beta2), decay = group["lr"], group["betas"], group["weight_decay"]
    keep = 1 - lr * decay if group.get("decoupled_weight_decay") else 1
    return lr, beta1, 1 - beta1, beta2, 1 - beta2, group["eps"], decay, keep


class Adam(Optimizer):
    """Steps along a running mean of the gradient, scaled by a running mean of its square."""

    _SCALARS = ("step",)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        options = checked(
            self, differentiable, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay
        )
        flags = {
            "amsgrad": amsgrad,
            "maximize": maximize,
            "decoupled_weight_decay": decoupled_weight_decay,
            "foreach": foreach,
            "capturable": capturable,
            "fused": fused,
        }
        super().__init__(params, {**options, **flags})

    _coefficients = staticmethod(coefficients)

    def _update(self, group: Group, params: list[Any], numbers: Numbers) -> None:
        lr, beta1, take1, beta2, take2, eps, decay, keep = numbers
        buffers = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")[: 2 + bool(group["amsgrad"])]
        unbiased = once_for_each_count(lambda t: (UNBIASED(lr, beta1, t), UNBIASED(1.0, beta2, t)))
        for param in params:
            state, grad = self._stepped_state(param, *buffers), gradient(param, group, decay)
            rate, correction = unbiased(state["step"])
            mean = blend(state["exp_avg"], grad, beta1, take1)
            square = blend_square(state["exp_avg_sq"], grad, beta2, take2)
            if group["amsgrad"]:
                square = _keep_larger(state["max_exp_avg_sq"], square)
            adam_step(param, mean, square, keep, rate, correction, eps)


class AdamW(Adam):
    """Adam, with weight decay applied to the parameters rather than to their gradients."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True  # also when the state is an Adam's


def adam(
    params: list[Tensor],
    grads: list[Tensor],
    exp_avgs: list[Tensor],
    exp_avg_sqs: list[Tensor],
    max_exp_avg_sqs: list[Tensor],
    state_steps: list[Tensor],
    foreach: bool | None = None,
    capturable: bool = False,
    differentiable: bool = False,
    fused: bool | None = None,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    has_complex: bool = False,
    decoupled_weight_decay: bool = False,
    *,
    amsgrad: bool,
    beta1: float,
    beta2: float,
    lr: float,
    weight_decay: float,
    eps: float,
    maximize: bool,
) -> None:
    """One step of `Adam`, in place on the parameters and on the lists of their state."""
    group: Group = {"lr": lr, "betas": (beta1, beta2), "eps": eps, "weight_decay": weight_decay}
    group.update(amsgrad=amsgrad, maximize=maximize, decoupled_weight_decay=decoupled_weight_decay)
    group.update(differentiable=differentiable, grad_scale=grad_scale, found_inf=found_inf)
    state = {"step": state_steps, "exp_avg": exp_avgs, "exp_avg_sq": exp_avg_sqs}
    if amsgrad:
        state["max_exp_avg_sq"] = max_exp_avg_sqs
    step_on_lists(Adam, group, params, grads, **state)


def adamw(*args: Any, **kwargs: Any) -> None:
    """One step of `AdamW`, with the other arguments of `adam`."""
    kwargs["decoupled_weight_decay"] = True
    adam(*args, **kwargs)
