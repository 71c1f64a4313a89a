"""Optimizers that divide the gradient by a measure of its past size."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.device import CPU
from autobit.optim.optimizer import Group, Numbers, Optimizer, ParamsT, checked
from autobit.optim.updates import blend, blend_square, gradient, update

__all__ = ["Adadelta", "Adagrad", "RMSprop"]

_add_over_root = update(
    "add_over_root",
    3,
    lambda x, grad, square, keep, take, eps: keep * x + take * (grad / (np.sqrt(square) + eps)),
)
_rescale = update(
    "adadelta_rescale",
    3,
    lambda grad, moves, square, eps: np.sqrt(moves + eps) / np.sqrt(square + eps) * grad,
)


class RMSprop(Optimizer):
    """Divides the gradient by the root of a running mean of its square, or of its variance."""

    _SCALARS = ("step",)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        rates = {"lr": lr, "alpha": alpha, "momentum": momentum, "weight_decay": weight_decay}
        options = checked(self, differentiable, eps=eps, **rates)
        options.update(centered=centered, maximize=maximize, foreach=foreach, capturable=capturable)
        super().__init__(params, options)

    @staticmethod
    def _coefficients(group: Group) -> tuple[float, ...]:
        return -group["lr"], group["momentum"], group["eps"], group["weight_decay"]

    def _update(self, group: Group, params: list[Any], numbers: Numbers) -> None:
        descent, momentum, eps, decay = numbers
        alpha, buffers = group["alpha"], ["square_avg"]
        buffers += ["momentum_buffer"] if group["momentum"] else []
        buffers += ["grad_avg"] if group["centered"] else []
        for param in params:
            state, grad = self._stepped_state(param, *buffers), gradient(param, group, decay)
            square = blend_square(state["square_avg"], grad, alpha, 1 - alpha)
            if group["centered"]:
                mean = blend(state["grad_avg"], grad, alpha, 1 - alpha)
                square = blend_square(square.clone(), mean, 1.0, -1.0)
            if group["momentum"]:
                velocity = _add_over_root(
                    state["momentum_buffer"], grad, square, momentum, 1.0, eps
                )
                blend(param, velocity, 1.0, descent)
            else:
                _add_over_root(param, grad, square, 1.0, descent, eps)


class Adagrad(Optimizer):
    """Divides the gradient by the root of the sum of all its squares so far."""

    _SCALARS = ("step",)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        options = checked(
            self,
            differentiable,
            lr=lr,
            lr_decay=lr_decay,
            eps=eps,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
        )
        options.update(foreach=foreach, maximize=maximize, fused=fused)
        super().__init__(params, options)
        for group in self.param_groups:
            self._start(group, group["params"])

    def _start(self, group: Group, params: list[Any]) -> None:
        for param in params:
            if not self.state[param]:
                value = group["initial_accumulator_value"] * (1 + 1j if param.is_complex() else 1)
                self.state[param] = {
                    "step": param.new_zeros((), dtype=dtypes.float64, device=CPU),
                    "sum": param.detach().clone().fill_(value),
                }

    @staticmethod
    def _coefficients(group: Group) -> tuple[float, ...]:
        return -group["lr"], group["eps"], group["weight_decay"]

    def _update(self, group: Group, params: list[Any], numbers: Numbers) -> None:
        descent, eps, decay = numbers
        self._start(group, params)
        for param in params:
            state, grad = self._stepped_state(param), gradient(param, group, decay)
            slowing = group["lr_decay"]
            take = descent / ((state["step"] - 1) * slowing + 1) if slowing else descent
            _add_over_root(param, grad, blend_square(state["sum"], grad, 1.0, 1.0), 1.0, take, eps)


class Adadelta(Optimizer):
    """Scales the gradient by the size of recent steps over the size of recent gradients."""

    _SCALARS = ("step",)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if rho > 1:
            raise ValueError(f"Adadelta: invalid rho {rho}; pass a value in [0, 1]")
        options = checked(self, differentiable, lr=lr, rho=rho, eps=eps, weight_decay=weight_decay)
        options.update(maximize=maximize, foreach=foreach, capturable=capturable)
        super().__init__(params, options)

    @staticmethod
    def _coefficients(group: Group) -> tuple[float, ...]:
        return -group["lr"], group["eps"], group["weight_decay"]

    def _update(self, group: Group, params: list[Any], numbers: Numbers) -> None:
        descent, eps, decay = numbers
        rho = group["rho"]
        for param in params:
            state = self._stepped_state(param, "square_avg", "acc_delta")
            grad = gradient(param, group, decay)
            square = blend_square(state["square_avg"], grad, rho, 1 - rho)
            move = _rescale(grad.clone(), state["acc_delta"], square, eps)
            blend_square(state["acc_delta"], move, rho, 1 - rho)
            blend(param, move, 1.0, descent)
