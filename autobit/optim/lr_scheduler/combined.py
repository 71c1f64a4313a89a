"""Schedules made of other schedules."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from typing import Any

from autobit.optim.lr_scheduler import resuming
from autobit.optim.lr_scheduler.base import LRScheduler
from autobit.optim.lr_scheduler.plateau import ReduceLROnPlateau
from autobit.optim.optimizer import Optimizer

__all__ = ["ChainedScheduler", "SequentialLR"]


class _Combined(LRScheduler):
    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        name = type(self).__name__
        self._require(schedulers, "schedulers", schedulers, "at least one")
        for part in schedulers:
            if not hasattr(part, "optimizer"):
                raise TypeError(f"{name}: got {type(part).__name__}; pass schedulers")
            if isinstance(part, ReduceLROnPlateau):
                raise ValueError(f"{name}: ReduceLROnPlateau needs a metric; step it by itself")
            if part.optimizer is not (optimizer or schedulers[0].optimizer):
                raise ValueError(f"{name}: the optimizers differ; build every part on the same one")
        self.optimizer, self._schedulers = schedulers[0].optimizer, schedulers
        resuming.before_making(self)

    def _steps_left(self) -> float:
        parts = [x for x in self._next_parts() if isinstance(x, LRScheduler)]
        return min((x._steps_left() for x in parts), default=math.inf)

    def _next_parts(self) -> Sequence[LRScheduler]:
        return self._schedulers

    def _rewind(self) -> None:
        """Take back the steps that each part has made, when it was built or since."""
        for part in self._schedulers:
            if isinstance(part, _Combined):
                part._rewind()
            else:
                part.last_epoch = -1

    def _replay(self, epochs: int) -> None:
        """Start again from the initial rates, and go through this many epochs."""
        for group in self.optimizer.param_groups:
            group["lr"] = group["initial_lr"]
        self._rewind()
        self._initial_step()
        for _ in range(epochs):
            self._update_lr()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_schedulers": [x.state_dict() for x in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        saved, own = len(state_dict["_schedulers"]), len(self._schedulers)
        if saved != own:
            raise ValueError(
                f"load_state_dict: the saved {type(self).__name__} has {saved} schedulers and this "
                f"one has {own}; build it with the same ones"
            )
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})
        for part, state in zip(self._schedulers, state_dict["_schedulers"]):
            part.load_state_dict(state)


class SequentialLR(_Combined):
    """Follows one schedule after another. At each milestone the next starts from its epoch 0."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(schedulers, optimizer)
        joints = len(schedulers) - 1
        self._require(len(milestones) == joints, "milestones", milestones, f"{joints} of them")
        self._milestones = milestones
        self._replay(last_epoch + 1)
        resuming.after_making(self)

    def _next_parts(self) -> Sequence[LRScheduler]:
        return [self._part_at(self.last_epoch + 1)]

    def _part_at(self, epoch: int) -> LRScheduler:
        return self._schedulers[bisect.bisect_right(self._milestones, epoch)]

    def _initial_step(self) -> None:
        self.last_epoch = 0
        self._part_at(0)._initial_step()
        self._last_lr = self._scaled(1)

    def _update_lr(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        part = self._part_at(self.last_epoch)
        if epoch is None and self.last_epoch not in self._milestones:
            part.step()
        else:
            start = max((x for x in self._milestones if x <= self.last_epoch), default=0)
            part._update_lr(self.last_epoch - start)
        self._last_lr = self._scaled(1)


class ChainedScheduler(_Combined):
    """Steps several schedules together, so that their effects compound."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(schedulers, optimizer)
        self._last_lr = self._scaled(1)

    def _initial_step(self) -> None:
        for part in self._schedulers:
            part._initial_step()
        self._last_lr = self._scaled(1)

    def _update_lr(self, epoch: int | None = None) -> None:
        if epoch is None:
            for part in self._schedulers:
                part.step()
        else:
            # The parts compound, so the only way to an epoch is through those before it.
            self._replay(epoch)
        self._last_lr = self._scaled(1)
