"""Schedules that scale the rate by a function of the epoch."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from autobit.optim.lr_scheduler.base import LRScheduler, restore_callable, state_of_callable
from autobit.optim.optimizer import Optimizer

__all__ = [
    "ConstantLR",
    "ExponentialLR",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "PolynomialLR",
    "StepLR",
]


class _ByFunctions(LRScheduler):
    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self.lr_lambdas = self._per_group("lr_lambda", lr_lambda)
        if not all(map(callable, self.lr_lambdas)):
            raise TypeError(f"{type(self).__name__}: lr_lambda is {lr_lambda!r}; pass a function")
        super().__init__(optimizer, last_epoch)

    def _times_functions(self, rates: list[float]) -> list[float]:
        return [rate * function(self.last_epoch) for rate, function in zip(rates, self.lr_lambdas)]

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "lr_lambdas": list(map(state_of_callable, self.lr_lambdas))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})
        for function, state in zip(self.lr_lambdas, state_dict["lr_lambdas"]):
            restore_callable(function, state)


class LambdaLR(_ByFunctions):
    """The initial rate times `lr_lambda(epoch)`; give one function, or one for each group."""

    def get_lr(self) -> list[float]:
        return self._times_functions(self.base_lrs)


class MultiplicativeLR(_ByFunctions):
    """Multiplies the rate by `lr_lambda(epoch)` every epoch."""

    def get_lr(self) -> list[float]:
        return self._scaled(1) if self._is_initial else self._times_functions(self._scaled(1))


class _ByFactor(LRScheduler):
    """A step multiplies the present rate by `_ratio`, and a jump the initial one by `_factor`."""

    def _factor(self, epoch: int) -> float:
        raise NotImplementedError

    def _ratio(self, epoch: int) -> float:
        before = self._factor(epoch - 1)
        return 1 if self._is_initial or not before else self._factor(epoch) / before

    def get_lr(self) -> list[float]:
        rates = self._scaled(1)
        # An optimizer that is resumed through `last_epoch` may have this epoch's rates already.
        is_resumed = self._is_initial and self.last_epoch > 0
        if is_resumed and all(map(math.isclose, rates, self._get_closed_form_lr())):
            return rates
        return self._scaled(self._ratio(self.last_epoch))

    def _get_closed_form_lr(self) -> list[float]:
        return [base * self._factor(self.last_epoch) for base in self.base_lrs]


class StepLR(_ByFactor):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self._require(step_size > 0, "step_size", step_size, "a positive number of epochs")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)

    def _ratio(self, epoch: int) -> float:
        return self.gamma if epoch and not epoch % self.step_size else 1


class MultiStepLR(_ByFactor):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** sum(milestone <= epoch for milestone in self.milestones.elements())

    def _ratio(self, epoch: int) -> float:
        return self.gamma ** self.milestones[epoch]

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.milestones = Counter(self.milestones)  # early releases of PyTorch saved a list


class ExponentialLR(_ByFactor):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma**epoch

    def _ratio(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma


class ConstantLR(_ByFactor):
    """Holds the rate at `factor` times itself for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 <= factor <= 1, "factor", factor, "a value in [0, 1]")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1

    def _ratio(self, epoch: int) -> float:
        if not epoch:
            return self.factor
        return 1 / self.factor if epoch == self.total_iters else 1


class LinearLR(_ByFactor):
    """Scales the rate by a factor that goes linearly to `end_factor` in `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 < start_factor <= 1, "start_factor", start_factor, "a value in (0, 1]")
        self._require(0 <= end_factor <= 1, "end_factor", end_factor, "a value in [0, 1]")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        progress = min(epoch, self.total_iters) / (self.total_iters or 1)
        return self.start_factor + (self.end_factor - self.start_factor) * progress

    def _ratio(self, epoch: int) -> float:
        return super()._ratio(epoch) if epoch else self.start_factor


class PolynomialLR(_ByFactor):
    """Scales the rate by `(1 - epoch / total_iters) ** power`, down to zero."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return (1 - min(epoch, self.total_iters) / (self.total_iters or 1)) ** self.power
