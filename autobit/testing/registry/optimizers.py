"""A few steps of each optimizer, as an op from a parameter and its gradients to the result."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autobit import optim
from autobit.core.layout import Array
from autobit.tensor import Tensor
from autobit.testing.opinfo import COMPLEX, FLOATS, Maker, OpInfo, Sample

_SQUARES_IN_STATE = dict.fromkeys(
    ("huge", "largest"), "its state holds squares of the gradients, in the parameter's dtype"
)
_STATE_LIMITS = {
    "SGD": {"largest": "its state holds a sum of the gradients, in the parameter's dtype"},
    "Adamax": {},
}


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


def _rmsprop(
    x: Array, grads: list[Array], lr: float, momentum: float = 0, centered: bool = False
) -> Array:
    mean = square = velocity = np.zeros_like(x)
    for grad in grads:
        mean, square = 0.99 * mean + 0.01 * grad, 0.99 * square + 0.01 * grad**2
        velocity = momentum * velocity + grad / (np.sqrt(square - centered * mean**2) + 1e-8)
        x = x - lr * velocity
    return x


def _adagrad(
    x: Array,
    grads: list[Array],
    lr: float,
    lr_decay: float = 0,
    initial_accumulator_value: float = 0,
) -> Array:
    totals = initial_accumulator_value + np.cumsum(np.square(grads), 0)
    for n, (grad, total) in enumerate(zip(grads, totals)):
        x = x - lr / (1 + n * lr_decay) * grad / (np.sqrt(total) + 1e-10)
    return x


def _adadelta(x: Array, grads: list[Array], lr: float, eps: float = 1e-6) -> Array:
    square = moves = np.zeros_like(x)
    for grad in grads:
        square = 0.9 * square + 0.1 * grad**2
        move = np.sqrt((moves + eps) / (square + eps)) * grad
        x, moves = x - lr * move, 0.9 * moves + 0.1 * move**2
    return x


def _moments(grads: list[Array]) -> Iterator[tuple[int, Array, Array, Array]]:
    """The step, the gradient, its running mean, and its unbiased root mean square."""
    mean = square = np.zeros_like(grads[0])
    for step, grad in enumerate(grads, 1):
        mean, square = 0.9 * mean + 0.1 * grad, 0.999 * square + 0.001 * grad**2
        yield step, grad, mean, np.sqrt(square / (1 - 0.999**step))


def _adamax(x: Array, grads: list[Array], lr: float) -> Array:
    peak = np.zeros_like(x)
    for step, grad, mean, _ in _moments(grads):
        peak = np.maximum(0.999 * peak, abs(grad) + 1e-8)
        x = x - lr / (1 - 0.9**step) * mean / peak
    return x


def _nadam(x: Array, grads: list[Array], lr: float) -> Array:
    mu = 0.9 * (1 - 0.5 * 0.96 ** (0.004 * np.arange(1, len(grads) + 2)))
    for n, grad, mean, size in _moments(grads):
        ahead = mu[n] * mean / (1 - mu[: n + 1].prod())
        x = x - lr * (ahead + (1 - mu[n - 1]) * grad / (1 - mu[:n].prod())) / (size + 1e-8)
    return x


def _radam(x: Array, grads: list[Array], lr: float) -> Array:
    for step, _, mean, size in _moments(grads):
        rho, scale = 1999 - 2 * step * 0.999**step / (1 - 0.999**step), 1
        if rho > 5:
            trust = np.sqrt((rho - 4) * (rho - 2) * 1999 / (1995 * 1997 * rho))
            scale = trust / (size + 1e-8 / np.sqrt(1 - 0.999**step))
        x = x - lr * mean / (1 - 0.9**step) * scale
    return x


def _info(
    name: str, reference: Callable[..., Array], *settings: dict[str, Any], steps: int = 3
) -> OpInfo:
    def samples(make: Maker) -> Iterator[Sample]:
        for options in settings:
            yield Sample(make((2, 3)), [make((2, 3)) for _ in range(steps)], lr=0.1, **options)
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

    dtypes = FLOATS[2:] + COMPLEX
    return OpInfo(
        f"optim.{name}",
        samples,
        by_parts,
        dtypes,
        function=train,
        differentiable=False,
        range_limits=_STATE_LIMITS.get(name, _SQUARES_IN_STATE),
    )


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
    _info("RMSprop", _rmsprop, {"momentum": 0.5, "centered": True}, {}),
    _info("Adagrad", _adagrad, {"lr_decay": 0.5, "initial_accumulator_value": 0.2}),
    _info("Adadelta", _adadelta, {"eps": 0.1}),
    _info("Adamax", _adamax, {}),
    _info("NAdam", _nadam, {}),
    _info("RAdam", _radam, {}, steps=7),
]
