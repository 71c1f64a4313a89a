"""Loss scaling, which keeps small gradients from vanishing in float16."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

from autobit.core.grad_mode import no_grad
from autobit.ops.reductions.sums import widened
from autobit.tensor import Tensor


class GradScaler:
    """Scales the loss up, and the gradients down again; skips a step in which they overflow.

    The scale shrinks by `backoff_factor` after such a step, and grows by `growth_factor` after
    `growth_interval` good ones. For any device but "cpu" it warns, and changes nothing.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = bool(enabled) and str(device) == "cpu"
        if enabled and not self._enabled:
            message = f'GradScaler: there is no mixed precision on {device!r}; pass "cpu"'
            warnings.warn(message, stacklevel=2)
        if self._enabled and not (growth_factor > 1 > backoff_factor > 0 and init_scale > 0):
            raise AssertionError(
                f"GradScaler: got init_scale={init_scale}, growth_factor={growth_factor} and "
                f"backoff_factor={backoff_factor}; pass one above 0, one above 1 and one in (0, 1)"
            )
        self._state: dict[str, Any] = {
            "scale": float(init_scale),
            "growth_factor": growth_factor,
            "backoff_factor": backoff_factor,
            "growth_interval": growth_interval,
            "_growth_tracker": 0,
        }
        # Since the last update, by the id of each optimizer.
        self._overflowed: dict[int, bool] = {}
        self._stepped: set[int] = set()

    def is_enabled(self) -> bool:
        """Whether it scales."""
        return self._enabled

    def get_scale(self) -> float:
        """The present scale; 1 if it is not enabled."""
        return self._state["scale"] if self._enabled else 1.0

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each of several, times the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            return widened(outputs) * self.get_scale()
        if not isinstance(outputs, Iterable) or isinstance(outputs, str):
            raise ValueError(f"scale: got {type(outputs).__name__}; pass a tensor or several")
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, (list, tuple)) else scaled

    def unscale_(self, optimizer: Any) -> None:
        """Divide the optimizer's gradients by the scale. Call it before clipping them."""
        if not self._enabled:
            return
        if id(optimizer) in self._overflowed:
            raise RuntimeError("unscale_: these gradients are already unscaled; call update first")
        params = [p for group in optimizer.param_groups for p in group["params"]]
        grads = [p.grad for p in params if p.grad is not None]
        with no_grad():
            are_finite = [grad.div_(self.get_scale()).isfinite().all() for grad in grads]
        self._overflowed[id(optimizer)] = not all(are_finite)

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Unscale, and return `optimizer.step(...)`, or None if a gradient is not finite."""
        if self._enabled:
            if args or "closure" in kwargs:
                raise RuntimeError("step: a closure would make scaled gradients; leave it out")
            if id(optimizer) in self._stepped:
                raise RuntimeError("step: this optimizer has already stepped; call update first")
            if id(optimizer) not in self._overflowed:
                self.unscale_(optimizer)
            self._stepped.add(id(optimizer))
            if self._overflowed[id(optimizer)]:
                return None
        return optimizer.step(*args, **kwargs)

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """End an iteration: adapt the scale to its steps, or set it to `new_scale`."""
        if not self._enabled:
            return
        state = self._state
        if new_scale is not None:
            state["scale"] = float(new_scale)
        elif not self._overflowed:
            raise AssertionError("update: no gradients were checked; call step first")
        elif any(self._overflowed.values()):
            state.update(scale=state["scale"] * state["backoff_factor"], _growth_tracker=0)
        elif state["_growth_tracker"] + 1 < state["growth_interval"]:
            state["_growth_tracker"] += 1
        else:
            state.update(scale=state["scale"] * state["growth_factor"], _growth_tracker=0)
        self._overflowed.clear()
        self._stepped.clear()

    def state_dict(self) -> dict[str, Any]:
        """The scale and its schedule; empty if it is not enabled."""
        return dict(self._state) if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Resume from a `state_dict`. That of a scaler which was not enabled changes nothing."""
        if self._enabled and state_dict:
            self._state = {name: state_dict[name] for name in self._state}
