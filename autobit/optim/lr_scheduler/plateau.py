"""The schedule that watches a metric."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import SupportsFloat

from autobit.ops.callbacks import on_every_call
from autobit.optim.lr_scheduler.base import LRScheduler
from autobit.optim.optimizer import Optimizer
from autobit.tensor import Tensor

__all__ = ["ReduceLROnPlateau"]


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for over `patience` epochs.

    An improvement must exceed `threshold`. After a cut, `cooldown` epochs go uncounted. A cut
    stops at `min_lr`, and is left out if it is below `eps`.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        self._require(factor < 1, "factor", factor, "a value below 1")
        self._require(mode in ("min", "max"), "mode", mode, "'min' or 'max'")
        known = threshold_mode in ("rel", "abs")
        self._require(known, "threshold_mode", threshold_mode, "'rel' or 'abs'")
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.factor, self.patience, self.cooldown, self.eps = factor, patience, cooldown, eps
        self.min_lrs = self._per_group("min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, Sequence) else min_lr
        self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch, self._last_lr = 0, self._scaled(1)
        self._reset()

    def _reset(self) -> None:
        self.best, self.cooldown_counter, self.num_bad_epochs = self.mode_worse, 0, 0

    @property
    def in_cooldown(self) -> bool:
        """Whether epochs still go uncounted after the latest cut."""
        return self.cooldown_counter > 0

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take this epoch's value of the metric, and cut the rates if that is due."""
        if isinstance(metrics, Tensor) and metrics.numel() == 1 and not metrics.is_complex():
            on_every_call(
                lambda x: self._observe(float(x), epoch),
                metrics.detach(),
                steps_left=self._steps_left,
            )
        else:
            value = float(metrics)
            on_every_call(lambda: self._observe(value, epoch), steps_left=self._steps_left)

    def _observe(self, value: float, epoch: int | None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._is_better(value, self.best):
            self.best, self.num_bad_epochs = value, 0
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = self._scaled(1)

    def _is_better(self, value: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = best * (1 + margin) if self.threshold_mode == "rel" else best + margin
        return value < bar if self.mode == "min" else value > bar

    def _reduce_lr(self, epoch: int) -> None:
        groups = self.optimizer.param_groups
        if len(groups) != len(self.min_lrs):
            if self.default_min_lr is None:
                raise RuntimeError(
                    f"ReduceLROnPlateau: {len(self.min_lrs)} values of min_lr were given, but "
                    f"there are now {len(groups)} parameter groups; extend min_lrs"
                )
            self.min_lrs = [self.default_min_lr] * len(groups)
        for group, rate, floor in zip(groups, self._scaled(1), self.min_lrs):
            if rate - (lower := max(rate * self.factor, floor)) > self.eps:
                group["lr"] = lower
