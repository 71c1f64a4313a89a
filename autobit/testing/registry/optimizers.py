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
    "ASGD": {},
    "Rprop": {},
    "Adafactor": _SQUARES_IN_STATE
    | dict.fromkeys(("small", "tiny", "smallest"), "its eps is the dtype's"),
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


def _asgd(x: Array, grads: list[Array], lr: float, lambd: float = 1e-4, t0: float = 0) -> Array:
    for n, grad in enumerate(grads):
        x = x - lr / (1 + lambd * lr * n) ** 0.75 * (grad + lambd * x)
    return x


def _rprop(
    x: Array, grads: list[Array], lr: float, step_sizes: tuple[float, float] = (1e-6, 50)
) -> Array:
    last, size = np.zeros_like(x), np.full_like(x, lr)
    for grad in grads:
        turned = grad * last < 0
        size = np.clip(size * np.select([turned, grad * last > 0], [0.5, 1.2], 1), *step_sizes)
        last = np.where(turned, 0, grad)
        x = x - np.sign(last) * size
    return x


def _sparse_adam(x: Array, grads: list[Array], lr: float, eps: float = 1e-8) -> Array:
    mean, square, x = np.zeros_like(x), np.zeros_like(x), x.copy()
    for step, grad in enumerate(grads, 1):
        used = np.any(grad != 0, tuple(range(1, x.ndim)))
        mean[used] = 0.9 * mean[used] + 0.1 * grad[used]
        square[used] = 0.999 * square[used] + 0.001 * grad[used] ** 2
        rate = lr * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        x[used] -= rate * mean[used] / (np.sqrt(square[used]) + eps)
    return x


def _root_mean_square(x: Array) -> Any:
    return np.sqrt(np.mean(abs(x) ** 2))


def _adafactor(
    x: Array, grads: list[Array], lr: float, weight_decay: float = 0, d: float = 1
) -> Array:
    square = np.zeros(x.shape)
    for step, grad in enumerate(grads, 1):
        square = estimate = square + step**-0.8 * (abs(grad) ** 2 - square)
        if x.ndim > 1:
            estimate = np.outer(square.sum(1), square.sum(0)) / square.sum()
        direction = grad / np.sqrt(np.maximum(estimate, 1e-30))
        rate = max(_root_mean_square(x), 1e-3) * min(lr, step**-0.5)
        x = x - lr * weight_decay * x - rate * direction / max(1, _root_mean_square(direction) / d)
    return x


def _muon(
    x: Array,
    grads: list[Array],
    lr: float,
    nesterov: bool = True,
    ns_steps: int = 5,
    adjust_lr_fn: str | None = None,
) -> Array:
    mean = np.zeros_like(x)
    scale = 0.2 * max(x.shape) ** 0.5 if adjust_lr_fn else max(1, x.shape[0] / x.shape[1]) ** 0.5
    for grad in grads:
        mean = 0.95 * mean + 0.05 * grad
        direction = 0.95 * mean + 0.05 * grad if nesterov else mean
        if not np.isfinite(direction).all():
            return x * np.nan
        left, values, right = np.linalg.svd(direction, full_matrices=False)
        values = values / max(float(np.linalg.norm(values)), 1e-7)
        for _ in range(ns_steps):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        x = x * (1 - lr * 0.1) - lr * scale * (left * values) @ right
    return x


def _info(
    name: str,
    reference: Callable[..., Array],
    *settings: dict[str, Any],
    steps: int = 3,
    other_shape: tuple[int, ...] = (),
    by_element: bool = True,
) -> OpInfo:
    def samples(make: Maker) -> Iterator[Sample]:
        for options in settings:
            yield Sample(make((2, 3)), [make((2, 3)) for _ in range(steps)], lr=0.1, **options)
        yield Sample(make(other_shape), [make(other_shape)], lr=0.1)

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
        by_parts if by_element else reference,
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
    _info("ASGD", _asgd, {"lambd": 0.5, "t0": 1}),
    _info("Rprop", _rprop, {"step_sizes": (0.06, 0.13)}, steps=4),
    _info("SparseAdam", _sparse_adam, {"eps": 0.1}),
    _info("Adafactor", _adafactor, {"weight_decay": 0.5, "d": 1.1}, by_element=False),
    _info(
        "Muon",
        _muon,
        {"nesterov": False, "ns_steps": 2, "adjust_lr_fn": "match_rms_adamw"},
        other_shape=(3, 2),
        by_element=False,
    ),
]
