"""A few steps of each optimizer, as an op from a parameter and its gradients to the result."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autobit import optim
from autobit.core.layout import Array
from autobit.tensor import Tensor
from autobit.testing.opinfo import COMPLEX, FLOATS, Maker, OpInfo, Sample


def _sgd(
    x: Array,
    grads: list[Array],
    lr: float,
    momentum: float = 0,
    dampening: float = 0,
    weight_decay: float = 0,
    nesterov: bool = False,
    maximize: bool = False,
) -> Array:
    velocity = None
    for grad in grads:
        grad = (-grad if maximize else grad) + weight_decay * x
        velocity = grad if velocity is None else momentum * velocity + (1 - dampening) * grad
        x = x - lr * (grad + momentum * velocity if nesterov else velocity)
    return x


def _adam(
    x: Array,
    grads: list[Array],
    lr: float,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0,
    amsgrad: bool = False,
    maximize: bool = False,
    decoupled_weight_decay: bool = False,
) -> Array:
    mean = square = largest = np.zeros_like(x)
    for step, grad in enumerate(grads, 1):
        grad = -grad if maximize else grad
        if decoupled_weight_decay:
            x = x * (1 - lr * weight_decay)
        else:
            grad = grad + weight_decay * x
        mean = betas[0] * mean + (1 - betas[0]) * grad
        square = betas[1] * square + (1 - betas[1]) * grad**2
        largest = np.maximum(largest, square) if amsgrad else square
        scale = np.sqrt(largest / (1 - betas[1] ** step)) + eps
        x = x - lr * mean / (1 - betas[0] ** step) / scale
    return x


def _adamw(x: Array, grads: list[Array], lr: float, weight_decay: float = 0.01) -> Array:
    return _adam(x, grads, lr, weight_decay=weight_decay, decoupled_weight_decay=True)


def _info(name: str, reference: Callable[..., Array], *settings: dict[str, Any]) -> OpInfo:
    def samples(make: Maker) -> Iterator[Sample]:
        for options in settings:
            yield Sample(make((2, 3)), [make((2, 3)) for _ in range(3)], lr=0.1, **options)
        yield Sample(make(()), [make(())], lr=0.1)

    def train(start: Tensor, grads: list[Tensor], **options: Any) -> Tensor:
        param = start.detach().clone().requires_grad_()
        optimizer = getattr(optim, name)([param], **options)
        for grad in grads:
            param.grad = grad.detach()
            optimizer.step()
        return param.detach()

    def by_parts(x: Array, grads: list[Array], **options: Any) -> Array:
        real = reference(x.real, [grad.real for grad in grads], **options)
        if x.dtype.kind != "c":
            return real
        return real + 1j * reference(x.imag, [grad.imag for grad in grads], **options)

    dtypes = FLOATS[1:] + COMPLEX
    return OpInfo(f"optim.{name}", samples, by_parts, dtypes, function=train, differentiable=False)


OPINFOS = [
    _info(
        "SGD",
        _sgd,
        {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1, "maximize": True},
        {"momentum": 0.5, "dampening": 0.3},
        {},
    ),
    _info(
        "Adam",
        _adam,
        {"betas": (0.5, 0.3), "amsgrad": True, "weight_decay": 0.1, "maximize": True},
        {"eps": 0.1},
    ),
    _info("AdamW", _adamw, {"weight_decay": 0.5}),
]
