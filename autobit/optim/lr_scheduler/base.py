"""The base class of schedules.

A schedule's attributes are its `state_dict`, so they bear PyTorch's names and checkpoints pass
both ways.
"""

from __future__ import annotations

import math
import types
from collections.abc import Sequence
from typing import Any

from autobit.ops.callbacks import on_every_call
from autobit.optim.lr_scheduler import resuming
from autobit.optim.optimizer import Optimizer

__all__ = ["LRScheduler", "_LRScheduler"]


class LRScheduler:
    """The base class. A subclass returns each group's rate for `last_epoch` from `get_lr`."""

    _is_initial = False
    _get_lr_called_within_step = False
    _step_count = 0
    _last_lr: list[float]

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", float(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"{type(self).__name__}: parameter group {number} has no 'initial_lr' to "
                    "resume from; load the optimizer's state first, or leave last_epoch out"
                )
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._initial_step()
        resuming.after_making(self)

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            name = type(self).__name__
            raise TypeError(f"{name}: got {type(optimizer).__name__}; pass an Optimizer")
        self.optimizer = optimizer
        resuming.before_making(self)

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def get_lr(self) -> list[float]:
        """The rate of each group at `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must override get_lr")

    def _get_closed_form_lr(self) -> list[float]:
        """The rates after a jump to `last_epoch`, where `get_lr` builds on the epoch before."""
        return self.get_lr()

    def get_last_lr(self) -> list[float]:
        """The rates that the latest step set."""
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Move on by one epoch, or to `epoch`, and set the optimizer's rates."""

        def advance() -> None:
            self._step_count += 1
            self._update_lr(epoch)

        on_every_call(advance, steps_left=self._steps_left)

    def _steps_left(self) -> float:
        return math.inf

    def _update_lr(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._get_lr_called_within_step = True
        try:
            rates = list(self.get_lr() if epoch is None else self._get_closed_form_lr())
        finally:
            self._get_lr_called_within_step = False
        for group, rate in zip(self.optimizer.param_groups, rates):
            group["lr"] = rate
        self._last_lr = self._scaled(1)
        if not self._is_initial:
            resuming.forget(self)

    def _scaled(self, factor: float) -> list[float]:
        """The present rates times a factor, so that schedules on one optimizer compound."""
        return [float(group["lr"]) * factor for group in self.optimizer.param_groups]

    def _per_group(self, name: str, value: Any) -> list[Any]:
        """A setting that is given once, or for each group."""
        groups = len(self.optimizer.param_groups)
        if not isinstance(value, Sequence):
            return [value] * groups
        self._require(len(value) == groups, name, value, f"one value, or {groups}")
        return list(value)

    def _require(self, holds: object, name: str, value: object, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: {name} is {value!r}; pass {wanted}")

    def _require_count(self, name: str, value: object) -> None:
        self._require(isinstance(value, int) and value > 0, name, value, "a positive integer")

    def state_dict(self) -> dict[str, Any]:
        """The schedule's position and settings, without the optimizer and any functions."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Resume from what `state_dict` returned.

        The rates come from the optimizer's state. Load that too: before this, after it, or before
        the schedule is made.
        """
        resuming.undo_making(self)
        vars(self).update(state_dict)


_LRScheduler = LRScheduler


def state_of_callable(function: Any) -> dict[str, Any] | None:
    """What a checkpoint keeps of a callable: an object's attributes, and nothing of a function."""
    if isinstance(function, types.FunctionType) or not hasattr(function, "__dict__"):
        return None
    return dict(vars(function))


def restore_callable(function: Any, state: dict[str, Any] | None) -> None:
    if state:
        vars(function).update(state)
