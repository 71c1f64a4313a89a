"""Optimizers that treat a weight as a matrix. A complex element is one number to them, not two."""

from __future__ import annotations

import math
from typing import Any

from autobit.core import dtypes
from autobit.optim.optimizer import Group, Numbers, Optimizer, ParamsT, check_option
from autobit.optim.updates import blend, signed_gradient
from autobit.tensor import Tensor

__all__ = ["Adafactor", "Muon"]

_MOST_ITERATIONS = 99


def _widened(x: Tensor) -> Tensor:
    return x.float() if x.dtype in (dtypes.float16, dtypes.bfloat16) else x


def _squares(x: Tensor) -> Tensor:
    return x.real.square() + x.imag.square() if x.is_complex() else x.square()


class Adafactor(Optimizer):
    """Scales the gradient by running means of its squares over each row and over each column.

    A step is relative to the parameter's root mean square, taken as at least `eps[1]`. Its rate is
    at most `lr`, and its direction is clipped to a root mean square of `d`. `eps[0]` guards the
    divisions; None stands for the precision of the parameter's dtype.
    """

    _SCALARS = ("step",)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        sizes = {"lr": lr, "eps[0]": eps[0] or 0, "eps[1]": eps[1], "weight_decay": weight_decay}
        for name, value in sizes.items():
            check_option("Adafactor", name, value)
        if not (beta2_decay <= 0 and d >= 1):
            raise ValueError(
                f"Adafactor: got {beta2_decay=} and {d=}; pass at most 0 and at least 1 for them"
            )
        options = {"lr": lr, "beta2_decay": beta2_decay, "eps": eps, "d": d}
        options.update(weight_decay=weight_decay, foreach=foreach, maximize=maximize)
        super().__init__(params, options)

    def _step_group(self, group: Group, params: list[Any]) -> None:
        # The stream takes together only parameters whose states have the same keys.
        for part in [x for x in params if x.ndim > 1], [x for x in params if x.ndim <= 1]:
            if part:
                super()._step_group(group, part)

    @staticmethod
    def _coefficients(group: Group) -> tuple[float, ...]:
        lr, (tiny, least) = group["lr"], group["eps"]
        return lr, 1 - lr * group["weight_decay"], tiny or 0, tiny is None, least

    def _update(self, group: Group, params: list[Any], numbers: Numbers) -> None:
        lr, keep, given_tiny, by_dtype, least = numbers
        for param in params:
            state, grad = self._stepped_state(param), _widened(signed_gradient(param, group))
            step, real = state["step"], param.dtype.to_real()
            tiny = given_tiny + by_dtype * dtypes.finfo(real).eps
            take, squares = step ** group["beta2_decay"], _squares(grad)
            means = {"variance": squares}
            if grad.ndim > 1:
                means = {"row_var": squares.mean(-1, True), "col_var": squares.mean(-2, True)}
            for name, mean in means.items():
                if name not in state:
                    state[name] = mean.new_zeros(mean.shape, dtype=real)
                means[name] = _widened(blend(state[name], mean, 1 - take, take))
            if grad.ndim > 1:
                rows = means["row_var"]
                variance = rows / rows.mean(-2, True).maximum(tiny) * means["col_var"]
            else:
                variance = means["variance"]
            direction = grad / variance.maximum(tiny * tiny).sqrt()
            size = _squares(_widened(param)).mean().sqrt().maximum(least)
            excess = (_squares(direction).mean().sqrt() / group["d"]).clamp(min=1)
            blend(param, direction, keep, lr.minimum(step.rsqrt()) * size / excess * -1)


def _orthogonalized(x: Tensor, group: Group, eps: Tensor) -> Tensor:
    """A matrix with the same singular vectors and singular values near 1, by Newton and Schulz."""
    if x.shape[0] > x.shape[1]:
        return _orthogonalized(x.mT, group, eps).mT
    linear, cubic, quintic = group["ns_coefficients"]
    x = x / _squares(x).sum().sqrt().maximum(eps)
    for _ in range(group["ns_steps"]):
        gram = x @ x.mH
        x = linear * x + (cubic * gram + quintic * (gram @ gram)) @ x
    return x


class Muon(Optimizer):
    """Momentum for matrices, whose steps have all their singular values brought near to 1.

    That takes `ns_steps` rounds of the odd polynomial with `ns_coefficients`, in the parameter's
    precision but at least single. `adjust_lr_fn` fits the rate to the shape: "original" (or None)
    by `sqrt(max(1, rows / columns))`, and "match_rms_adamw" by `0.2 * sqrt(max(rows, columns))`.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        options: Group = {"lr": lr, "weight_decay": weight_decay, "momentum": momentum, "eps": eps}
        for name, value in options.items():
            check_option("Muon", name, value)
        check_option("Muon", "ns_steps", ns_steps, below=_MOST_ITERATIONS + 1)
        if len(ns_coefficients) != 3:
            raise ValueError(f"Muon: ns_coefficients is {ns_coefficients}; pass three numbers")
        if adjust_lr_fn not in (None, "original", "match_rms_adamw"):
            raise ValueError(
                f"Muon: adjust_lr_fn is {adjust_lr_fn!r}; pass 'original' or 'match_rms_adamw'"
            )
        options.update(nesterov=nesterov, ns_coefficients=ns_coefficients, ns_steps=ns_steps)
        super().__init__(params, {**options, "adjust_lr_fn": adjust_lr_fn})

    def _check_new(self, params: list[Any]) -> None:
        super()._check_new(params)
        for param in params:
            if param.ndim != 2:
                raise ValueError(
                    f"Muon: takes only 2D parameters, and one has shape {list(param.shape)}; "
                    "give the others to an optimizer such as AdamW"
                )

    @staticmethod
    def _coefficients(group: Group) -> tuple[float, ...]:
        lr, momentum = group["lr"], group["momentum"]
        return -lr, 1 - lr * group["weight_decay"], momentum, 1 - momentum, group["eps"]

    def _update(self, group: Group, params: list[Any], numbers: Numbers) -> None:
        descent, keep, momentum, take, eps = numbers
        for param in params:
            state, grad, (rows, columns) = self.state[param], param._grad, param.shape
            if "momentum_buffer" not in state:
                state["momentum_buffer"] = param.detach().clone().zero_()
            direction = blend(state["momentum_buffer"], grad, momentum, take)
            if group["nesterov"]:
                direction = blend(grad.clone(), direction, take, momentum)
            if group["adjust_lr_fn"] == "match_rms_adamw":
                scale = 0.2 * math.sqrt(max(rows, columns))
            else:
                scale = math.sqrt(max(1, rows / max(columns, 1)))
            blend(param, _orthogonalized(_widened(direction), group, eps), keep, descent * scale)
