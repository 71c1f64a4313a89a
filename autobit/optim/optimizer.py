"""The base class of optimizers: parameter groups, state, and their checkpoints."""

from __future__ import annotations

import copy
import functools
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any, ClassVar, TypeAlias

import numpy as np

from autobit.core import dtypes
from autobit.core.base import wrap
from autobit.core.deferring import Frozen, plainly
from autobit.core.device import CPU
from autobit.core.events import announce
from autobit.core.grad_mode import enable_grad
from autobit.core.modes import call_switched, current, grad_modes
from autobit.ops.callbacks import live_numbers
from autobit.ops.creation.from_data import as_tensor, tensor
from autobit.optim.hooks import (
    Hooked,
    _global_optimizer_post_hooks as _global_optimizer_post_hooks,
    _global_optimizer_pre_hooks as _global_optimizer_pre_hooks,
    filtered,
    hooks_in,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
    with_step_hooks,
)
from autobit.optim.support import *  # noqa: F403
from autobit.optim.support import grouped_by_device_and_dtype
from autobit.optim.updates import count_step
from autobit.tape.nodes import set_grad, zero_grad_of
from autobit.tape.views import check_recordable_write
from autobit.tensor import Tensor

__all__ = ["Optimizer", "register_optimizer_step_post_hook", "register_optimizer_step_pre_hook"]

ParamsT: TypeAlias = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[dict[str, Any]]
Group: TypeAlias = dict[str, Any]
StateDict: TypeAlias = dict[str, Any]
Numbers: TypeAlias = tuple[Tensor, ...]


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"

    def __reduce__(self) -> str:
        return "required"


# The default of an option that every group must give for itself.
required = _Required()

# The optimizers here read these options through `live_numbers`, so a compiled step follows them
# without recompiling. Whether one of the switches is zero also decides which ops run.
LIVE_OPTIONS = frozenset({"lr", "betas", "eps", "momentum", "dampening", "weight_decay"})
SWITCHES = ("momentum", "weight_decay")
_DECOUPLED = "decoupled_weight_decay"
_NO_STATE: dict[str, Any] = {}
_OPTION_TYPES = frozenset([bool, int, float, str, type(None)])


def check_option(optimizer: str, name: str, value: Any, below: float | None = None) -> None:
    if not value >= 0 or (below is not None and not value < below):
        allowed = "of at least 0" if below is None else f"in [0, {below})"
        raise ValueError(f"{optimizer}: invalid {name} {value}; pass a value {allowed}")


def checked(optimizer: Optimizer, differentiable: bool, **options: Any) -> Group:
    """The numeric options, none of which may be negative, as the start of the defaults."""
    kind = type(optimizer).__name__
    for name, value in options.items():
        if name == "betas":
            first, second = value
            check_option(kind, "betas[0]", first, below=1)
            check_option(kind, "betas[1]", second, below=1)
        else:
            check_option(kind, name, value)
    return {**options, "differentiable": differentiable}


class Optimizer(Hooked):
    """Holds `param_groups` and per-parameter `state`. A subclass overrides `step`.

    The options `foreach`, `fused` and `capturable` of the subclasses choose among implementations
    in PyTorch; here there is one. With `differentiable`, a step is recorded: its parameters are
    then no leaves, and options that are tensors get gradients too.
    """

    # The scalars in a parameter's state. They are 0-dim CPU tensors, so that a compiled step
    # advances them, in double precision: 1 - 0.999 ** step loses four digits in single.
    _SCALARS: ClassVar[tuple[str, ...]] = ()

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        name = type(self).__name__
        if isinstance(params, Tensor):
            raise TypeError(f"{name}: params is one tensor; pass an iterable, such as [tensor]")
        self.defaults = defaults
        self._patch_step_function()
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[Group] = []
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError(f"{name}: got an empty parameter list; pass model.parameters()")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def __getstate__(self) -> dict[str, Any]:
        announce("options_shown")
        return {"defaults": self.defaults, "state": self.state, "param_groups": self.param_groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._patch_step_function()

    def add_param_group(self, param_group: Group) -> None:
        """Add parameters with options of their own; the others come from the defaults.

        The dict itself is completed and kept, so a later change to it takes effect.
        """
        name = type(self).__name__
        if not isinstance(param_group, dict) or isinstance(param_group["params"], set):
            raise TypeError(f"{name}: got {param_group!r}; pass a dict with a list as 'params'")
        given = param_group["params"]
        members = {"params": [given] if isinstance(given, Tensor) else list(given)}
        if members["params"] and all(isinstance(entry, tuple) for entry in members["params"]):
            members["param_names"], members["params"] = map(list, zip(*members["params"]))
        self._check_new(members["params"])
        unset = {key: value for key, value in self.defaults.items() if key not in param_group}
        if missing := [key for key, value in unset.items() if value is required]:
            raise ValueError(f"{name}: a parameter group lacks the required {missing}; pass them")
        param_group.update({**unset, **members})
        self.param_groups.append(param_group)

    def _check_new(self, params: list[Any]) -> None:
        name = type(self).__name__
        known = {param for other in self.param_groups for param in other["params"]}
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"{name}: can only optimize tensors, got {type(param).__name__}")
            if not (param.is_leaf or param.retains_grad or self.defaults.get("differentiable")):
                raise ValueError(
                    f"{name}: can't optimize a non-leaf tensor, and one came from {param.grad_fn}; "
                    "use tensor.detach().requires_grad_()"
                )
            if param in known:
                raise ValueError(
                    f"{name}: a parameter of shape {list(param.shape)} appears in more than one "
                    "parameter group; keep it in one"
                )
        if len(set(params)) < len(params):
            message = f"{name}: a group has duplicate parameters, which step twice; list each once"
            warnings.warn(message, stacklevel=3)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or fill it with zeros."""
        for group in self.param_groups:
            for param in group["params"]:
                if set_to_none:
                    set_grad(param, None)
                else:
                    zero_grad_of(param)

    @with_step_hooks
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters once. `closure` recomputes the loss, which is then returned."""
        loss = None if closure is None else enable_grad()._run(closure)
        for group in self.param_groups:
            params = [param for param in group["params"] if param._grad is not None]
            call_switched(grad_modes(False, current.inference), self._step_group, group, params)
        if (stream := current.pulse.stream) is not None:
            stream.pause_here()
        return loss

    def _step_group(self, group: Group, params: list[Any]) -> None:
        if group.get("differentiable"):
            plainly(enable_grad()._run, self._record_update, group, params)
        elif (stream := current.pulse.stream) is None or not self._offer(stream, group, params):
            numbers = live_numbers(lambda: self._coefficients(group))
            plainly(self._update, group, params, numbers)

    def _record_update(self, group: Group, params: list[Any]) -> None:
        for param in params:
            check_recordable_write(f"{type(self).__name__}(differentiable=True)", param)
        numbers = [as_tensor(x, dtype=dtypes.float64) for x in self._coefficients(group)]
        self._update(group, params, tuple([x.reshape(()) for x in numbers]))

    def _offer(self, stream: Any, group: Group, params: list[Any]) -> bool:
        """Give the stream an update as one call, if that shows all that it depends on."""
        states: list[Any] = [*map(self.state.get, params, repeat(_NO_STATE))]
        if not states or {*map(type, states)} != {dict}:
            return False
        names, fixed = Frozen(states[0]), _fixed_options(*self.defaults)
        values = [*map(group.get, fixed)]
        if len({*map(tuple, states)}) > 1 or not _are_constants(values):
            return False
        options = Frozen((*fixed, *SWITCHES, *values, *map(bool, map(group.get, SWITCHES))))
        tensors = [wrap(np.array([*map(float, self._coefficients(group))]))]
        for param, state in zip(params, states):
            tensors += param, param._grad, *state.values()
        grown = stream.offer(_update_of, (type(self), options, names, *tensors))
        if grown is not NotImplemented and grown is not None:
            for param, state in zip(params, grown):
                self.state[param].update(state)
        return grown is not NotImplemented

    @staticmethod
    def _coefficients(group: Group) -> tuple[float, ...]:
        """The numbers that `_update` takes, from the live options."""
        return ()

    def _update(self, group: Group, params: list[Any], numbers: Numbers) -> None:
        raise NotImplementedError(f"{type(self).__name__} must override step")

    def _stepped_state(self, param: Tensor, *buffers: str) -> dict[str, Tensor]:
        """A parameter's state, with one more step counted. New buffers start at zero."""
        state = self.state[param]
        if "step" not in state:
            state["step"] = param.new_zeros((), dtype=dtypes.float64, device=CPU)
        for name in buffers:
            if name not in state:
                state[name] = param.detach().clone().zero_()
        count_step(state["step"])
        return state

    def state_dict(self) -> StateDict:
        """The state and the options, with each parameter replaced by its position."""
        announce("options_shown")
        for hook in hooks_in(self, "_optimizer_state_dict_pre_hooks"):
            hook(self)
        params = [param for group in self.param_groups for param in group["params"]]
        position = {param: n for n, param in reversed(list(enumerate(params)))}
        saved = {
            "state": {position.get(key, key): entry for key, entry in self.state.items()},
            "param_groups": [
                {**group, "params": [position[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }
        return filtered(self, "_optimizer_state_dict_post_hooks", saved)

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Take over a copy of what `state_dict` returned, for the parameters in the same order."""
        announce("options_shown")
        state_dict = filtered(self, "_optimizer_load_state_dict_pre_hooks", dict(state_dict))
        saved = copy.deepcopy(state_dict["param_groups"])
        sizes = [
            [len(group["params"]) for group in groups] for groups in (saved, self.param_groups)
        ]
        if sizes[0] != sizes[1]:
            raise ValueError(
                f"load_state_dict: the saved parameter groups have sizes {sizes[0]} and the "
                f"optimizer's have {sizes[1]}; build it with the same groups"
            )
        params: dict[Any, Tensor] = {}
        groups = []
        for old, new in zip(saved, self.param_groups):
            params.update(zip(old["params"], new["params"]))
            kept = {key: new[key] for key in (*self.defaults, "param_names") if key in new}
            groups.append({**kept, **old, "params": new["params"]})
        state: defaultdict[Tensor, Any] = defaultdict(dict)
        for key, entry in state_dict["state"].items():
            if key in params:
                state[params[key]] = self._restored(entry, params[key])
            else:
                state[key] = copy.deepcopy(entry)
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in hooks_in(self, "_optimizer_load_state_dict_post_hooks"):
            hook(self)

    def _restored(self, value: Any, param: Tensor, name: str | None = None) -> Any:
        """A copy of some of a parameter's state, in the parameter's precision."""
        if name in self._SCALARS:
            return tensor(float(value), dtype=dtypes.float64, device=CPU)
        if isinstance(value, dict):
            return {key: self._restored(item, param, key) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self._restored(item, param) for item in value)
        if not isinstance(value, Tensor):
            return copy.deepcopy(value)
        dtype = value.dtype
        if name != "step" and dtypes.is_inexact(dtype) and dtypes.is_inexact(param.dtype):
            dtype = param.dtype.to_complex() if dtype.is_complex else param.dtype.to_real()
        return value.detach().to(value.device if name == "step" else param.device, dtype, copy=True)

    _group_tensors_by_device_and_dtype = staticmethod(grouped_by_device_and_dtype)

    def _accelerator_graph_capture_health_check(self) -> None:
        """Only an accelerator captures graphs, so all is well."""

    _cuda_graph_capture_health_check = _accelerator_graph_capture_health_check

    def __repr__(self) -> str:
        announce("options_shown")
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines.append(f"Parameter Group {number}")
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])


def _are_constants(values: Any) -> bool:
    return _OPTION_TYPES.issuperset(map(type, values)) or all(
        type(x) in _OPTION_TYPES or (type(x) is tuple and _are_constants(x)) for x in values
    )


@functools.lru_cache(maxsize=64)
def _fixed_options(*defaults: str) -> tuple[str, ...]:
    """Those that decide which ops run, or are written into them. Loading may bring the last."""
    return tuple(dict.fromkeys([*(x for x in defaults if x not in LIVE_OPTIONS), _DECOUPLED]))


def _update_of(
    kind: type[Optimizer], options: Frozen, names: Frozen, numbers: Tensor, *tensors: Any
) -> list[dict[str, Tensor]] | None:
    """An update as a function of each parameter, its gradient and its state, in turn.

    `options` are names and then their values. It returns the states if they have gained anything.
    """
    optimizer, width = object.__new__(kind), 2 + len(names)
    params, optimizer.state = [*tensors[::width]], defaultdict(dict)
    for n, param in enumerate(params):
        param._grad, *state = tensors[n * width + 1 : (n + 1) * width]
        optimizer.state[param] = dict(zip(names, state))
    before = [[*map(id, optimizer.state[param].values())] for param in params]
    half = len(options) // 2
    optimizer._update(dict(zip(options[:half], options[half:])), params, numbers.unbind())
    states = [optimizer.state[param] for param in params]
    return None if before == [[*map(id, state.values())] for state in states] else states
