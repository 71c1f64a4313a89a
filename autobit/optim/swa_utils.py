"""Averages of a model's weights over a training run: equal ones (SWA) and exponential (EMA)."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from autobit.core import dtypes
from autobit.core.grad_mode import no_grad
from autobit.nn.modules.batchnorm import _BatchNorm
from autobit.nn.modules.module import Module
from autobit.ops.creation.from_data import tensor
from autobit.optim.lr_scheduler.base import LRScheduler
from autobit.optim.optimizer import Optimizer
from autobit.optim.support import grouped_by_device_and_dtype
from autobit.tensor import Tensor

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

PARAM_LIST: TypeAlias = Sequence[Tensor]
Average: TypeAlias = Callable[[Tensor, Tensor, Any], Tensor]
MultiAverage: TypeAlias = Callable[[PARAM_LIST, PARAM_LIST, Any], None]


def _equal_average(average: Tensor, value: Tensor, count: Tensor | int) -> Tensor:
    with no_grad():
        return average + (value - average) / (count + 1)


def _decaying_average(decay: float, average: Tensor, value: Tensor, count: Tensor | int) -> Tensor:
    with no_grad():
        return decay * average + (1 - decay) * value


def _in_place(function: Average, averages: PARAM_LIST, values: PARAM_LIST, count: Any) -> None:
    with no_grad():
        for average, value in zip(averages, values):
            average.copy_(function(average, value, count))


def get_swa_avg_fn() -> Average:
    """A function `(average, value, count)` that gives the mean of `count + 1` values."""
    return _equal_average


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """A function `(average, value, count)` that gives `decay * average + (1 - decay) * value`."""
    if not 0 <= decay <= 1:
        raise ValueError(f"swa_utils: invalid decay {decay}; pass a value in [0, 1]")
    return functools.partial(_decaying_average, decay)


def get_swa_multi_avg_fn() -> MultiAverage:
    """`get_swa_avg_fn` for lists of tensors, which updates the averages in place."""
    return functools.partial(_in_place, _equal_average)


def get_ema_multi_avg_fn(decay: float = 0.999) -> MultiAverage:
    """`get_ema_avg_fn` for lists of tensors, which updates the averages in place."""
    return functools.partial(_in_place, get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of a model, as `module`, whose parameters average those given to `update_parameters`.

    All count equally, unless `avg_fn` or `multi_avg_fn` says otherwise. Buffers are averaged too
    with `use_buffers`, and copied without it.
    """

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: Average | None = None,
        multi_avg_fn: MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("AveragedModel: got both avg_fn and multi_avg_fn; pass one")
        module = copy.deepcopy(model)
        self.module = module if device is None else module.to(device)
        self.register_buffer("n_averaged", tensor(0, dtype=dtypes.int64, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the averaged model."""
        return self.module(*args, **kwargs)

    def update_parameters(self, model: Module) -> None:
        """Take the present weights of `model` into the average. The first call copies them."""
        averaged = _paired("parameters", self.module.parameters(), model.parameters())
        copied = _paired("buffers", self.module.buffers(), model.buffers())
        if not self.n_averaged.item():
            averaged, copied = [], averaged + copied
        elif self.use_buffers:
            averaged, copied = averaged + copied, []
        update = self.multi_avg_fn or functools.partial(_in_place, self.avg_fn or _equal_average)
        for (averages, values), _ in grouped_by_device_and_dtype([*zip(*averaged)]).values():
            update(averages, values, self.n_averaged)
        for own, value in copied:
            own.detach().copy_(value)
        self.n_averaged.add_(1)


def _paired(kind: str, own: Iterable[Tensor], given: Iterable[Tensor]) -> list[tuple[Any, Any]]:
    own, given = list(own), list(given)
    if (shapes := [x.shape for x in given]) != (wanted := [x.shape for x in own]):
        raise RuntimeError(
            f"update_parameters: the model's {kind} have shapes {[*map(list, shapes)]} and the "
            f"average's have {[*map(list, wanted)]}; pass the model that it was made from"
        )
    return [(x.detach(), y.detach().to(x.device)) for x, y in zip(own, given)]


def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Estimate the statistics of the model's batch norms anew, in one pass over `loader`.

    Of a batch that is a list or a tuple, the model gets the first item.
    """
    momenta = {x: x.momentum for x in model.modules() if isinstance(x, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    try:
        model.train()
        for layer in momenta:
            layer.reset_running_stats()
            layer.momentum = None  # so that all the batches count equally
        with no_grad():
            for batch in loader:
                inputs = batch[0] if isinstance(batch, (list, tuple)) else batch
                model(inputs if device is None else inputs.to(device))
    finally:
        for layer, momentum in momenta.items():
            layer.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Moves each rate to `swa_lr` in `anneal_epochs` steps, by "cos" or "linear", and holds it."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        rates = self._per_group("swa_lr", swa_lr)
        is_known = anneal_strategy in ("cos", "linear")
        self._require(is_known, "anneal_strategy", anneal_strategy, "'cos' or 'linear'")
        is_count = isinstance(anneal_epochs, int) and anneal_epochs >= 0
        self._require(is_count, "anneal_epochs", anneal_epochs, "an integer of at least 0")
        for group, rate in zip(optimizer.param_groups, rates):
            group["swa_lr"] = rate
        self._anneal_strategy, self.anneal_epochs = anneal_strategy, anneal_epochs
        super().__init__(optimizer, last_epoch)

    def _way_left(self, step: int) -> float:
        done = min(max(step / self.anneal_epochs, 0), 1) if self.anneal_epochs else 1
        return 1 - done if self._anneal_strategy == "linear" else (1 + math.cos(math.pi * done)) / 2

    def get_lr(self) -> list[float]:
        before, now = self._way_left(self._step_count - 2), self._way_left(self._step_count - 1)
        kept, groups = now / before if before else 0, self.optimizer.param_groups
        return [x + (1 - kept) * y["swa_lr"] for x, y in zip(self._scaled(kept), groups)]
