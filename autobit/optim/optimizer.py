"""The base class of optimizers: parameter groups, state, and their checkpoints."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from autobit.autograd.grad_mode import enable_grad, no_grad
from autobit.core import dtypes
from autobit.tensor import Tensor

__all__ = ["Optimizer"]

Params: TypeAlias = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[dict[str, Any]]
Group: TypeAlias = dict[str, Any]


class ParamGroup(dict[str, Any]):
    """A group's parameters and options.

    The optimizers here read the `LIVE` options through `live_numbers`, so a compiled step follows
    them without recompiling. Whether one of the `SWITCHES` is zero also decides which ops run.
    """

    LIVE = frozenset({"lr", "betas", "eps", "momentum", "dampening", "weight_decay"})
    SWITCHES = ("momentum", "weight_decay")


def check_option(optimizer: str, name: str, value: Any, below: float | None = None) -> None:
    if not value >= 0 or (below is not None and not value < below):
        allowed = "of at least 0" if below is None else f"in [0, {below})"
        raise ValueError(f"{optimizer}: invalid {name} {value}; pass a value {allowed}")


def refuse_differentiable(optimizer: str, differentiable: bool) -> None:
    if differentiable:
        raise NotImplementedError(
            f"{optimizer}: differentiable=True is not supported; write the update in tensor ops"
        )


class Optimizer:
    """Holds `param_groups` and per-parameter `state`. A subclass overrides `step`."""

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        name = type(self).__name__
        if isinstance(params, Tensor):
            raise TypeError(f"{name}: params is one tensor; pass an iterable, such as [tensor]")
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[Group] = []
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError(f"{name}: got an empty parameter list; pass model.parameters()")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        """Add parameters with options of their own; the others come from the defaults."""
        name = type(self).__name__
        if not isinstance(param_group, dict) or isinstance(param_group["params"], set):
            raise TypeError(f"{name}: got {param_group!r}; pass a dict with a list as 'params'")
        given = param_group["params"]
        group = ParamGroup({"params": [], **self.defaults, **param_group})
        group["params"] = params = [given] if isinstance(given, Tensor) else list(given)
        if params and all(isinstance(entry, tuple) for entry in params):
            group["param_names"], group["params"] = map(list, zip(*params))
        known = {param for other in self.param_groups for param in other["params"]}
        for param in group["params"]:
            if not isinstance(param, Tensor):
                raise TypeError(f"{name}: can only optimize tensors, got {type(param).__name__}")
            if not (param.is_leaf or param.retains_grad):
                raise ValueError(
                    f"{name}: can't optimize a non-leaf tensor, and one came from {param.grad_fn}; "
                    "use tensor.detach().requires_grad_()"
                )
            if param in known:
                raise ValueError(
                    f"{name}: a parameter of shape {list(param.shape)} appears in more than one "
                    "parameter group; keep it in one"
                )
        self.param_groups.append(group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or fill it with zeros."""
        for group in self.param_groups:
            for param in group["params"]:
                if set_to_none:
                    param._grad = None
                elif param._grad is not None:
                    param._grad.detach_().zero_()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters once. `closure` recomputes the loss, which is then returned."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        with no_grad():
            for group in self.param_groups:
                self._update(group, [param for param in group["params"] if param._grad is not None])
        return loss

    def _update(self, group: Group, params: list[Any]) -> None:
        raise NotImplementedError(f"{type(self).__name__} must override step")

    def state_dict(self) -> dict[str, Any]:
        """The state and the options, with each parameter replaced by its position."""
        params = [param for group in self.param_groups for param in group["params"]]
        position = {param: n for n, param in reversed(list(enumerate(params)))}
        return {
            "state": {position.get(key, key): entry for key, entry in self.state.items()},
            "param_groups": [
                {**group, "params": [position[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over a copy of what `state_dict` returned, for the parameters in the same order."""
        saved = copy.deepcopy(state_dict["param_groups"])
        sizes = [
            [len(group["params"]) for group in groups] for groups in (saved, self.param_groups)
        ]
        if sizes[0] != sizes[1]:
            raise ValueError(
                f"load_state_dict: the saved parameter groups have sizes {sizes[0]} and the "
                f"optimizer's have {sizes[1]}; build it with the same groups"
            )
        params = {
            key: param
            for old, new in zip(saved, self.param_groups)
            for key, param in zip(old["params"], new["params"])
        }
        state: defaultdict[Tensor, Any] = defaultdict(dict)
        for key, entry in state_dict["state"].items():
            if key in params:
                state[params[key]] = {k: _restored(k, v, params[key]) for k, v in entry.items()}
            else:
                state[key] = copy.deepcopy(entry)
        self.state = state
        self.param_groups = [
            ParamGroup({**self.defaults, **old, "params": new["params"]})
            for old, new in zip(saved, self.param_groups)
        ]

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {number}")
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])


def _restored(name: str, value: Any, param: Tensor) -> Any:
    if not isinstance(value, Tensor):
        return copy.deepcopy(value)
    if name == "step":
        return value.detach().to(dtypes.float64, copy=True)
    follows = dtypes.is_inexact(value.dtype) and value.is_complex() == param.is_complex()
    return value.detach().to(param.dtype if follows else value.dtype, copy=True)
