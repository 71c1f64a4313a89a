"""The hooks around an optimizer's `step`, `state_dict` and `load_state_dict`."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias, TypeVar, cast

from autobit.tensor.history import RemovableHandle

Hook: TypeAlias = Callable[..., Any]
Step = TypeVar("Step", bound=Hook)

_global_optimizer_pre_hooks: OrderedDict[int, Hook] = OrderedDict()
_global_optimizer_post_hooks: OrderedDict[int, Hook] = OrderedDict()

# Wrappers that skip `Optimizer.__init__` make or borrow these attributes by name.
_TABLES = [
    f"_optimizer_{method}_{when}_hooks"
    for method in ("step", "state_dict", "load_state_dict")
    for when in ("pre", "post")
]
_NO_HOOKS: dict[int, Hook] = {}
_stepping: set[int] = set()  # the optimizers whose hooks are around the call already


def register_optimizer_step_pre_hook(hook: Hook) -> RemovableHandle:
    """`register_step_pre_hook` for every optimizer. It runs before their own."""
    return RemovableHandle(_global_optimizer_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: Hook) -> RemovableHandle:
    """`register_step_post_hook` for every optimizer. It runs after their own."""
    return RemovableHandle(_global_optimizer_post_hooks, hook)


def hooks_in(optimizer: Any, table: str) -> list[Hook]:
    return list(getattr(optimizer, table, _NO_HOOKS).values())


def filtered(optimizer: Any, table: str, state_dict: dict[str, Any]) -> dict[str, Any]:
    for hook in hooks_in(optimizer, table):
        changed = hook(optimizer, state_dict)
        state_dict = state_dict if changed is None else changed
    return state_dict


def with_step_hooks(func: Step) -> Step:
    """A `step` with the hooks around it: once, even if it calls that of a base class."""

    @functools.wraps(func)
    def step(*args: Any, **kwargs: Any) -> Any:
        self = args[0]
        pre = getattr(self, "_optimizer_step_pre_hooks", _NO_HOOKS)
        post = getattr(self, "_optimizer_step_post_hooks", _NO_HOOKS)
        first, last = self._global_step_hooks
        if not (pre or post or first or last) or id(self) in _stepping:
            return func(*args, **kwargs)
        try:
            _stepping.add(id(self))
            for hook in [*first.values(), *pre.values()]:
                args, kwargs = _arguments(hook(self, args, kwargs), args, kwargs)
            loss = func(*args, **kwargs)
            for hook in [*post.values(), *last.values()]:
                hook(self, args, kwargs)
        finally:
            _stepping.discard(id(self))
        return loss

    vars(step)["hooked"] = True
    return cast("Step", step)


def _arguments(returned: Any, *given: Any) -> Any:
    if returned is not None and not (isinstance(returned, tuple) and len(returned) == 2):
        raise RuntimeError(f"step: a pre-hook returned {returned!r}; return (args, kwargs) or None")
    return returned or given


class Hooked:
    """The methods of `Optimizer` that register hooks."""

    # Reached through the optimizer, so that a compiled step is guarded by them.
    _global_step_hooks: ClassVar = _global_optimizer_pre_hooks, _global_optimizer_post_hooks

    profile_hook_step = staticmethod(with_step_hooks)

    def _patch_step_function(self) -> None:
        kind: Any = type(self)
        for table in _TABLES:
            vars(self).setdefault(table, OrderedDict())
        if not getattr(kind.step, "hooked", False):
            kind.step = with_step_hooks(kind.step)

    def _add_hook(self, table: str, hook: Hook, prepend: bool = False) -> RemovableHandle:
        # A wrapper that lends the tables of the optimizer inside leaves the calls to that, too.
        if table in vars(self) or not hasattr(self, table):
            self._patch_step_function()
        handle = RemovableHandle(hooks := getattr(self, table), hook)
        hooks.move_to_end(handle.id, last=not prepend)
        return handle

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return new ones."""
        return self._add_hook("_optimizer_step_pre_hooks", hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return self._add_hook("_optimizer_step_post_hooks", hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` before `state_dict`."""
        return self._add_hook("_optimizer_state_dict_pre_hooks", hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` after `state_dict`. It may return another."""
        return self._add_hook("_optimizer_state_dict_post_hooks", hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` before loading. It may return another to load."""
        return self._add_hook("_optimizer_load_state_dict_pre_hooks", hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer)` after loading."""
        return self._add_hook("_optimizer_load_state_dict_post_hooks", hook, prepend)
