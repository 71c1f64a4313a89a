"""Adam, and its variant with decoupled weight decay."""

from __future__ import annotations

from typing import Any

from autobit.core import dtypes
from autobit.ops.host import live_numbers
from autobit.optim.optimizer import Group, Optimizer, Params, check_option, refuse_differentiable
from autobit.optim.updates import UNBIASED, adam_step, blend, blend_square, keep_larger

__all__ = ["Adam", "AdamW"]


def _coefficients(group: Group) -> tuple[float, ...]:
    lr, (beta1, beta2), decay = group["lr"], group["betas"], group["weight_decay"]
    keep = 1 - lr * decay if group["decoupled_weight_decay"] else 1
    return lr, beta1, 1 - beta1, beta2, 1 - beta2, group["eps"], decay, keep


class Adam(Optimizer):
    """Steps along a running mean of the gradient, scaled by a running mean of its square.

    `foreach`, `fused` and `capturable` choose among implementations in PyTorch; here there is one.
    """

    def __init__(
        self,
        params: Params,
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
        optimizer, (beta1, beta2) = type(self).__name__, betas
        options = {"lr": lr, "eps": eps, "weight_decay": weight_decay}
        for name, value in options.items():
            check_option(optimizer, name, value)
        check_option(optimizer, "betas[0]", beta1, below=1)
        check_option(optimizer, "betas[1]", beta2, below=1)
        refuse_differentiable(optimizer, differentiable)
        flags = {
            "amsgrad": amsgrad,
            "maximize": maximize,
            "decoupled_weight_decay": decoupled_weight_decay,
            "foreach": foreach,
            "capturable": capturable,
            "fused": fused,
        }
        super().__init__(params, {**options, "betas": betas, **flags})

    def _update(self, group: Group, params: list[Any]) -> None:
        lr, beta1, take1, beta2, take2, eps, decay, keep = live_numbers(
            lambda: _coefficients(group)
        )
        for param in params:
            state = self.state[param]
            if not state:
                # In double precision, since 1 - 0.999 ** step loses four digits in single.
                state["step"] = param.new_zeros((), dtype=dtypes.float64)
                for name in ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")[: 2 + group["amsgrad"]]:
                    state[name] = param.detach().clone().zero_()
            grad = param._grad.neg_view() if group["maximize"] else param._grad
            if group["weight_decay"] and not group["decoupled_weight_decay"]:
                grad = blend(grad.clone(), param, 1.0, decay)
            step = state["step"].add_(1.0)
            rate, correction = UNBIASED(lr, beta1, step), UNBIASED(1.0, beta2, step)
            mean = blend(state["exp_avg"], grad, beta1, take1)
            square = blend_square(state["exp_avg_sq"], grad, beta2, take2)
            if group["amsgrad"]:
                square = keep_larger(state["max_exp_avg_sq"], square)
            adam_step(param, mean, square, keep, rate, correction, eps)


class AdamW(Adam):
    """Adam, with weight decay applied to the parameters rather than to their gradients."""

    def __init__(
        self,
        params: Params,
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
