"""Resilient backpropagation."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.optim.optimizer import Group, Numbers, Optimizer, ParamsT, checked
from autobit.optim.updates import signed_gradient, update

__all__ = ["Rprop"]


def _agreement(grad: Any, last: Any) -> Any:
    return np.where(last > 0, grad, np.where(last < 0, -grad, 0.0))  # a product could underflow


def _resized(size: Any, grad: Any, last: Any, shrink: Any, grow: Any, least: Any, most: Any) -> Any:
    agreement = _agreement(grad, last)
    size = np.where(agreement > 0, size * grow, np.where(agreement < 0, size * shrink, size))
    return np.minimum(np.maximum(size, least), most)


_start = update("rprop_start", 1, lambda zero, size: zero + size)
_resize = update("rprop_resize", 3, _resized)
_remember = update(
    "rprop_remember", 2, lambda last, grad: np.where(_agreement(grad, last) < 0, 0.0, grad)
)
_move = update(
    "rprop_step",
    3,
    lambda x, grad, size: np.where(grad > 0, x - size, np.where(grad < 0, x + size, x)),
)


class Rprop(Optimizer):
    """Moves each element against its gradient's sign, by a step of its own that starts at `lr`.

    That is multiplied by `etas[1]` while the sign stays and by `etas[0]` when it turns, and is
    kept between the two `step_sizes`.
    """

    _SCALARS = ("step",)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        options = checked(self, differentiable, lr=lr)
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"Rprop: invalid etas {etas}; pass one in (0, 1), then one above 1")
        options.update(etas=etas, step_sizes=step_sizes)
        options.update(foreach=foreach, maximize=maximize, capturable=capturable)
        super().__init__(params, options)

    @staticmethod
    def _coefficients(group: Group) -> tuple[float, ...]:
        return (group["lr"],)

    def _update(self, group: Group, params: list[Any], numbers: Numbers) -> None:
        limits = [*map(float, (*group["etas"], *group["step_sizes"]))]
        for param in params:
            is_new = "step_size" not in self.state[param]
            state = self._stepped_state(param, "prev", "step_size")
            if is_new:
                _start(state["step_size"], numbers[0])
            grad = signed_gradient(param, group)
            size = _resize(state["step_size"], grad, state["prev"], *limits)
            _move(param, _remember(state["prev"], grad), size)
