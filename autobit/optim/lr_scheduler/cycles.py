"""Schedules that move the rate up and down between two bounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from autobit.optim.lr_scheduler import resuming
from autobit.optim.lr_scheduler.base import LRScheduler, restore_callable, state_of_callable
from autobit.optim.optimizer import Group, Optimizer

__all__ = ["CosineAnnealingLR", "CosineAnnealingWarmRestarts", "CyclicLR", "OneCycleLR"]

PerGroup = float | Sequence[float]


def _height(progress: float) -> float:
    """Half a cosine, from 1 down to 0."""
    return (1 + math.cos(math.pi * progress)) / 2


def _between(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress


class CosineAnnealingLR(LRScheduler):
    """Follows half a cosine from the initial rate down to `eta_min` in `T_max` epochs."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self._require(T_max > 0, "T_max", T_max, "a positive number of epochs")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        rates, floor, epoch = self._scaled(1), self.eta_min, self.last_epoch
        if self._is_initial:
            return rates
        if self._step_count == 1 and epoch > 0:
            return self._get_closed_form_lr()
        now, before = _height(epoch / self.T_max), _height((epoch - 1) / self.T_max)
        if (epoch - 1) % (2 * self.T_max) == self.T_max:
            # At the bottom no ratio leads back up.
            return [rate + (base - floor) * now for rate, base in zip(rates, self.base_lrs)]
        return [floor + (rate - floor) * now / before for rate in rates]

    def _get_closed_form_lr(self) -> list[float]:
        height = _height(self.last_epoch / self.T_max)
        return [_between(self.eta_min, base, height) for base in self.base_lrs]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half a cosine again and again: over `T_0` epochs, and then `T_mult` times as long each time.

    `step` takes fractions of an epoch.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        self._require_count("T_0", T_0)
        self._require_count("T_mult", T_mult)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.T_i = T_0
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        height = _height(self.T_cur / self.T_i)
        return [_between(self.eta_min, base, height) for base in self.base_lrs]

    def _update_lr(self, epoch: float | None = None) -> None:
        if self._is_initial:
            epoch = self.last_epoch + 1
        if epoch is None:
            epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
            if self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur % self.T_i, self.T_i * self.T_mult
        else:
            self._require(epoch >= 0, "epoch", epoch, "a value of at least 0")
            self.T_cur, self.T_i = epoch % self.T_0 if self.T_mult == 1 else epoch, self.T_0
            while self.T_cur >= self.T_i:
                self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        super()._update_lr(math.floor(epoch))


class _WithMomentum(LRScheduler):
    """A schedule that lowers the momentum, or the first beta, as it raises the rate."""

    def _record_momenta(
        self, base: PerGroup, peak: PerGroup, last_epoch: int
    ) -> tuple[list[float], list[float]]:
        name, options = type(self.optimizer).__name__, self.optimizer.defaults
        self.use_beta1 = "betas" in options
        has_one = self.use_beta1 or "momentum" in options
        self._require(has_one, "cycle_momentum", True, f"False, since {name} has no momentum")
        bases, peaks = self._per_group("base_momentum", base), self._per_group("max_momentum", peak)
        if last_epoch == -1:
            for group, low, high in zip(self.optimizer.param_groups, bases, peaks):
                group.update(max_momentum=high, base_momentum=low)
        return bases, peaks

    def _set_momentum(self, group: Group, momentum: float) -> None:
        if self.use_beta1:
            group["betas"] = (momentum, *group["betas"][1:])
        else:
            group["momentum"] = momentum


class CyclicLR(_WithMomentum):
    """Ramps the rate from `base_lr` to `max_lr` and back, again and again. Step it every batch.

    The height halves each cycle in the mode "triangular2", and shrinks by `gamma` each step in
    "exp_range". A `scale_fn` gives it instead, from the count that `scale_mode` names.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        if scale_fn is None:
            modes = ("triangular", "triangular2", "exp_range")
            self._require(mode in modes, "mode", mode, f"one of {modes}, or a scale_fn")
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self._require(step_size_up > 0, "step_size_up", step_size_up, "a positive number")
        floors = self._per_group("base_lr", base_lr)
        self.max_lrs = self._per_group("max_lr", max_lr)
        down = step_size_up if step_size_down is None else step_size_down
        self.total_size = float(step_size_up + down)
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self.cycle_momentum = mode, gamma, cycle_momentum
        self._scale_fn_custom, self.scale_mode = scale_fn, scale_mode
        if cycle_momentum:
            momenta = self._record_momenta(base_momentum, max_momentum, last_epoch)
            self.base_momentums, self.max_momentums = momenta
        if last_epoch == -1:
            for group, floor in zip(optimizer.param_groups, floors):
                group["lr"] = floor
        resuming.after_making(self)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = floors

    def scale_fn(self, x: float) -> float:
        """The share of the full height that is reached in cycle `x`, or at step `x`."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "exp_range":
            return self.gamma**x
        return 0.5 ** (x - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> list[float]:
        (finished, position), top = divmod(self.last_epoch / self.total_size, 1), self.step_ratio
        height = position / top if position <= top else (1 - position) / (1 - top)
        height *= self.scale_fn(
            int(finished) + 1 if self.scale_mode == "cycle" else self.last_epoch
        )
        if self.cycle_momentum:
            groups = self.optimizer.param_groups
            for group, low, high in zip(groups, self.base_momentums, self.max_momentums):
                self._set_momentum(group, _between(high, low, height))
        return [_between(low, high, height) for low, high in zip(self.base_lrs, self.max_lrs)]

    def state_dict(self) -> dict[str, Any]:
        scale = state_of_callable(self._scale_fn_custom)
        return {**super().state_dict(), "_scale_fn_custom": scale}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({**state_dict, "_scale_fn_custom": self._scale_fn_custom})
        restore_callable(self._scale_fn_custom, state_dict.get("_scale_fn_custom"))


def _phase(end_step: float, start: str, end: str) -> dict[str, Any]:
    """A stretch of `OneCycleLR`, with its bounds as keys of a parameter group."""
    first, last = ("base_momentum" if rate == "max_lr" else "max_momentum" for rate in (start, end))
    bounds = {"start_lr": start, "end_lr": end, "start_momentum": first, "end_momentum": last}
    return {"end_step": end_step, **bounds}


class OneCycleLR(_WithMomentum):
    """Rises to `max_lr` over the share `pct_start` of training, then falls. Step it every batch.

    It starts at `max_lr / div_factor` and ends at that over `final_div_factor`. With `three_phase`
    it first falls back to the start as fast as it rose.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        if total_steps is None and epochs is not None and steps_per_epoch is not None:
            self._require_count("epochs", epochs)
            total_steps = epochs * steps_per_epoch
        self._require_count("total_steps (or epochs times steps_per_epoch)", total_steps)
        assert total_steps is not None
        self._require(0 <= pct_start <= 1, "pct_start", pct_start, "a value in [0, 1]")
        known = anneal_strategy in ("cos", "linear")
        self._require(known, "anneal_strategy", anneal_strategy, "'cos' or 'linear'")
        self.total_steps, self._anneal_func_type = total_steps, anneal_strategy
        top = pct_start * total_steps - 1
        phases = [_phase(top, "initial_lr", "max_lr")]
        if three_phase:
            phases.append(_phase(2 * top, "max_lr", "initial_lr"))
        self._schedule_phases = [*phases, _phase(total_steps - 1, phases[-1]["end_lr"], "min_lr")]
        peaks, self.cycle_momentum = self._per_group("max_lr", max_lr), cycle_momentum
        if cycle_momentum:
            self._record_momenta(base_momentum, max_momentum, last_epoch)
        if last_epoch == -1:
            for group, peak in zip(optimizer.param_groups, peaks):
                start = peak / div_factor
                group.update(initial_lr=start, max_lr=peak, min_lr=start / final_div_factor)
        resuming.after_making(self)
        super().__init__(optimizer, last_epoch)

    def _steps_left(self) -> float:
        return self.total_steps - self.last_epoch

    def get_lr(self) -> list[float]:
        step, phases = self.last_epoch, self._schedule_phases
        if step > self.total_steps:
            raise ValueError(
                f"OneCycleLR: stepped {step} times, but total_steps is {self.total_steps}; "
                "pass the number of batches in all epochs"
            )
        number = next((n for n, x in enumerate(phases) if step <= x["end_step"]), len(phases) - 1)
        phase, start = phases[number], phases[number - 1]["end_step"] if number else 0
        length = phase["end_step"] - start
        progress = (step - start) / length if length else 1
        remaining = _height(progress) if self._anneal_func_type == "cos" else 1 - progress

        def annealed(group: Group, option: str) -> float:
            first, last = group[phase[f"start_{option}"]], group[phase[f"end_{option}"]]
            return _between(last, first, remaining)

        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                self._set_momentum(group, annealed(group, "momentum"))
        return [annealed(group, "lr") for group in self.optimizer.param_groups]
