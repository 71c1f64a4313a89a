"""Adam with the infinity norm, with Nesterov's momentum, and with a built-in warm-up."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.device import CPU
from autobit.optim.adam import adam_step, coefficients
from autobit.optim.optimizer import Group, Numbers, Optimizer, ParamsT, checked
from autobit.optim.updates import UNBIASED, blend, blend_square, coefficient, gradient, update

__all__ = ["Adamax", "NAdam", "RAdam"]

_track_peak = update(
    "adamax_peak", 2, lambda peak, grad, beta, eps: np.maximum(beta * peak, np.abs(grad) + eps)
)
_adamax_step = update("adamax_step", 3, lambda x, mean, peak, rate: x - rate * (mean / peak))
_radam_step = update(
    "radam_step",
    3,
    lambda x, mean, square, keep, rate, trust, eps: (
        keep * x - rate * np.where(trust > 0, trust * mean / (np.sqrt(square) + eps), mean)
    ),
)
_MOMENTUM = coefficient("nadam_momentum", lambda beta, age: beta * (1 - 0.5 * np.power(0.96, age)))


def _trust(beta: Any, step: Any) -> Any:
    """RAdam's factor on an adaptive step, or 0 while too few gradients have been averaged."""
    remaining, limit = beta**step, 2 / (1 - beta) - 1
    length = limit - 2 * step * remaining / (1 - remaining)
    ratio = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
    return np.where(length > 5, np.sqrt(ratio * (1 - remaining)), 0.0)


_TRUST = coefficient("radam_trust", _trust)


class Adamax(Optimizer):
    """Adam, dividing by a decaying maximum of the gradient's magnitude."""

    _SCALARS = ("step",)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        options = checked(
            self, differentiable, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay
        )
        options.update(maximize=maximize, foreach=foreach, capturable=capturable)
        super().__init__(params, options)

    _coefficients = staticmethod(coefficients)

    def _update(self, group: Group, params: list[Any], numbers: Numbers) -> None:
        lr, beta1, take1, beta2, _, eps, decay, _ = numbers
        for param in params:
            state = self._stepped_state(param, "exp_avg", "exp_inf")
            grad = gradient(param, group, decay)
            mean = blend(state["exp_avg"], grad, beta1, take1)
            peak = _track_peak(state["exp_inf"], grad, beta2, eps)
            _adamax_step(param, mean, peak, UNBIASED(lr, beta1, state["step"]))


class NAdam(Optimizer):
    """Adam with Nesterov's momentum, which rises towards `betas[0]` at `momentum_decay`."""

    _SCALARS = ("step", "mu_product")

    def __init__(
        self,
        params: ParamsT,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        decays = {"weight_decay": weight_decay, "momentum_decay": momentum_decay}
        options = checked(self, differentiable, lr=lr, betas=betas, eps=eps, **decays)
        options.update(maximize=maximize, foreach=foreach, capturable=capturable)
        super().__init__(params, {**options, "decoupled_weight_decay": decoupled_weight_decay})

    _coefficients = staticmethod(coefficients)

    def _update(self, group: Group, params: list[Any], numbers: Numbers) -> None:
        lr, beta1, take1, beta2, take2, eps, decay, keep = numbers
        for param in params:
            state = self._stepped_state(param, "exp_avg", "exp_avg_sq")
            if "mu_product" not in state:
                state["mu_product"] = param.new_ones((), dtype=dtypes.float64, device=CPU)
            grad, step, pace = gradient(param, group, decay), state["step"], group["momentum_decay"]
            now, ahead = _MOMENTUM(beta1, step * pace), _MOMENTUM(beta1, (step + 1) * pace)
            product = state["mu_product"].mul_(now)
            mean = blend(state["exp_avg"], grad, beta1, take1)
            square = blend_square(state["exp_avg_sq"], grad, beta2, take2)
            shares = (1 - now) / (1 - product), ahead / (1 - product * ahead)
            direction = blend(grad.clone(), mean, *shares)
            adam_step(param, direction, square, keep, lr, UNBIASED(1.0, beta2, step), eps)


class RAdam(Optimizer):
    """Adam that starts as SGD with momentum, and adapts as its estimate of the variance settles."""

    _SCALARS = ("step",)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        options = checked(
            self, differentiable, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay
        )
        options.update(maximize=maximize, foreach=foreach, capturable=capturable)
        super().__init__(params, {**options, "decoupled_weight_decay": decoupled_weight_decay})

    _coefficients = staticmethod(coefficients)

    def _update(self, group: Group, params: list[Any], numbers: Numbers) -> None:
        lr, beta1, take1, beta2, take2, eps, decay, keep = numbers
        for param in params:
            state = self._stepped_state(param, "exp_avg", "exp_avg_sq")
            grad, step = gradient(param, group, decay), state["step"]
            mean = blend(state["exp_avg"], grad, beta1, take1)
            square = blend_square(state["exp_avg_sq"], grad, beta2, take2)
            rate, trust = UNBIASED(lr, beta1, step), _TRUST(beta2, step)
            _radam_step(param, mean, square, keep, rate, trust, eps)
