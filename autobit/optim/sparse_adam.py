"""Adam for tables of which a step uses only a few rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.optim.optimizer import Group, Numbers, Optimizer, ParamsT, check_option
from autobit.optim.updates import UNBIASED, signed_gradient, update

__all__ = ["SparseAdam"]

_mean = update(
    "sparse_adam_mean",
    2,
    lambda mean, grad, used, take: np.where(used > 0, mean + take * (grad - mean), mean),
)
_square = update(
    "sparse_adam_square",
    2,
    lambda mean, grad, used, take: np.where(used > 0, mean + take * (grad * grad - mean), mean),
)
_move = update(
    "sparse_adam_step",
    3,
    lambda x, mean, square, used, rate, eps: np.where(
        used > 0, x - rate * (mean / (np.sqrt(square) + eps)), x
    ),
)


class SparseAdam(Optimizer):
    """Adam in which a row with a zero gradient rests: neither it nor its running means change.

    Gradients are dense in autobit, so that is how the rows that an embedding has not used are told.
    """

    _SCALARS = ("step",)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        for name, value in ("lr", lr), ("eps", eps):
            if not value > 0:
                raise ValueError(f"SparseAdam: invalid {name} {value}; pass a value above 0")
        for n, beta in enumerate(betas):
            check_option("SparseAdam", f"betas[{n}]", beta, below=1)
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "maximize": maximize})

    @staticmethod
    def _coefficients(group: Group) -> tuple[float, ...]:
        beta1, beta2 = group["betas"]
        return group["lr"], beta1, 1 - beta1, beta2, 1 - beta2, group["eps"]

    def _update(self, group: Group, params: list[Any], numbers: Numbers) -> None:
        lr, beta1, take1, beta2, take2, eps = numbers
        for param in params:
            state = self._stepped_state(param, "exp_avg", "exp_avg_sq")
            grad, step = signed_gradient(param, group), state["step"]
            used = grad != 0
            if grad.ndim > 1:
                used = used.any(tuple(range(1, grad.ndim)), keepdim=True)
            used = used.to(param.dtype.to_real())
            mean = _mean(state["exp_avg"], grad, used, take1)
            square = _square(state["exp_avg_sq"], grad, used, take2)
            rate = UNBIASED(lr, beta1, step) * UNBIASED(1.0, beta2, step).rsqrt()
            _move(param, mean, square, used, rate, eps)
