"""Averaged stochastic gradient descent."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.optim.optimizer import Group, Numbers, Optimizer, ParamsT, checked
from autobit.optim.updates import blend, gradient, update

__all__ = ["ASGD"]

_approach = update(
    "asgd_average", 2, lambda mean, x, share: np.where(share < 1, mean + share * (x - mean), x)
)


class ASGD(Optimizer):
    """Descends at a falling rate. The state's `ax` averages the parameter from step `t0` on."""

    _SCALARS = ("step", "eta", "mu")

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        options = checked(self, differentiable, lr=lr, weight_decay=weight_decay)
        options.update(lambd=lambd, alpha=alpha, t0=t0)
        options.update(foreach=foreach, maximize=maximize, capturable=capturable)
        super().__init__(params, options)

    @staticmethod
    def _coefficients(group: Group) -> tuple[float, ...]:
        return group["lr"], group["weight_decay"]

    def _update(self, group: Group, params: list[Any], numbers: Numbers) -> None:
        lr, decay = numbers
        for param in params:
            state, grad = self._stepped_state(param, "ax"), gradient(param, group, decay)
            step = state["step"].clone()  # which a recorded update can save
            if "eta" not in state:
                state["eta"], state["mu"] = lr.clone(), step.new_ones(())
            rate, share = state["eta"], state["mu"]
            blend(param, grad, 1 - group["lambd"] * rate, rate * -1)
            _approach(state["ax"], param, share)
            rate.copy_(lr / (1 + group["lambd"] * lr * step) ** group["alpha"])
            share.copy_(1 / (step - group["t0"]).clamp(min=1))
