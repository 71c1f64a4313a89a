"""Functions that run before and after a module's `forward`, its backward, and its checkpoints."""

from __future__ import annotations

import functools
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.core.events import warn
from autobit.core.loading import load_module
from autobit.tensor.history import RemovableHandle

if TYPE_CHECKING:
    from autobit.nn.modules.module import Module

Hook = Callable[..., Any]
Hooks = OrderedDict[int, Any]

# Each module has these. The last three hold the ids of the hooks that have an option.
HOOK_TABLES = (
    *("_backward_hooks", "_backward_pre_hooks", "_forward_hooks", "_forward_pre_hooks"),
    *("_state_dict_hooks", "_state_dict_pre_hooks"),
    *("_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"),
    *("_forward_hooks_with_kwargs", "_forward_hooks_always_called"),
    "_forward_pre_hooks_with_kwargs",
)

# The hooks of all modules, which run before a module's own.
_global_forward_pre_hooks: Hooks = OrderedDict()
_global_forward_hooks: Hooks = OrderedDict()
_global_forward_hooks_with_kwargs: Hooks = OrderedDict()
_global_forward_hooks_always_called: Hooks = OrderedDict()
_global_backward_pre_hooks: Hooks = OrderedDict()
_global_backward_hooks: Hooks = OrderedDict()
# Not empty while any of those may have a hook, so that a call tests one thing for them all.
global_hooks_in_use: set[bool] = set()


class _WithOptions(NamedTuple):
    hook: Hook
    with_kwargs: bool = False
    always_call: bool = False


class _WrappedHook:
    """A hook that gets its module as a first argument, without keeping the module alive."""

    def __init__(self, hook: Hook, module: Module) -> None:
        self.hook, self.module = hook, weakref.ref(module)

    def __call__(self, *args: Any) -> Any:
        return self.hook(self.module(), *args)

    def __getstate__(self) -> dict[str, Any]:
        return {"hook": self.hook, "module": self.module()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.hook, self.module = state["hook"], weakref.ref(state["module"])


class OlderHook(functools.partial[Any]):
    """A backward hook that lets its module's output be changed in place."""


def add_hook(
    table: Hooks, hook: Hook, prepend: bool = False, *options: tuple[Hooks, bool]
) -> RemovableHandle:
    """Enter a hook, and its id in the table of each option that it has."""
    for ids, _ in options:
        for removed in ids.keys() - table.keys():
            del ids[removed]
    handle = RemovableHandle(table, hook)
    for ids, is_on in options:
        if is_on:
            ids[handle.id] = True
    table.move_to_end(handle.id, last=not prepend)
    return handle


def upgrade_tables(module: Module) -> None:
    """For a module from a pickle of a release that kept options and hooks in one table."""
    for name in HOOK_TABLES:
        vars(module).setdefault(name, OrderedDict())
    before = [module._forward_pre_hooks, module._forward_pre_hooks_with_kwargs]
    after = [module._forward_hooks, module._forward_hooks_with_kwargs]
    groups: list[list[Hooks]] = [before, [*after, module._forward_hooks_always_called]]
    for table, *options in groups:
        for key, entry in list(table.items()):
            if isinstance(entry, _WithOptions):
                table[key] = entry.hook
                for ids, is_on in zip(options, entry[1:]):
                    ids.update({key: True} if is_on else {})
    table = module._load_state_dict_pre_hooks
    table.update({key: _WrappedHook(hook, module) for key, hook in table.items()})


def _without_module(hook: Hook, module: Module, *args: Any) -> None:
    """Those pickles name this too."""
    hook(*args)


def register_forward_pre_hook(
    module: Module, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
) -> RemovableHandle:
    """Call `hook(module, args)` before `forward`. What it returns replaces the arguments.

    With `with_kwargs` it is `hook(module, args, kwargs)`, and returns both or None.
    """
    return add_hook(
        module._forward_pre_hooks,
        hook,
        prepend,
        (module._forward_pre_hooks_with_kwargs, with_kwargs),
    )


def register_forward_hook(
    module: Module,
    hook: Hook,
    *,
    prepend: bool = False,
    with_kwargs: bool = False,
    always_call: bool = False,
) -> RemovableHandle:
    """Call `hook(module, args, output)` after `forward`. What it returns replaces the output.

    With `with_kwargs` it is `hook(module, args, kwargs, output)`. With `always_call` it runs even
    if `forward` or another hook raises.
    """
    options = (
        (module._forward_hooks_with_kwargs, with_kwargs),
        (module._forward_hooks_always_called, always_call),
    )
    return add_hook(module._forward_hooks, hook, prepend, *options)


def register_full_backward_pre_hook(
    module: Module, hook: Hook, prepend: bool = False
) -> RemovableHandle:
    """Call `hook(module, grad_output)` before the backward. What it returns replaces that tuple."""
    return add_hook(module._backward_pre_hooks, hook, prepend)


def register_full_backward_hook(
    module: Module, hook: Hook, prepend: bool = False
) -> RemovableHandle:
    """Call `hook(module, grad_input, grad_output)` after the backward.

    `grad_input` has an entry for each positional argument, and what the hook returns replaces it.
    """
    return add_hook(module._backward_hooks, hook, prepend)


def older_hook(op: str, hook: Hook) -> Hook:
    warn(f"{op} is deprecated, and its hook gets what a full backward hook gets", FutureWarning)
    return OlderHook(hook)


def register_backward_hook(module: Module, hook: Hook) -> RemovableHandle:
    """The deprecated name of `register_full_backward_hook`, with the same `grad_input`."""
    return add_hook(module._backward_hooks, older_hook("register_backward_hook", hook))


def register_state_dict_pre_hook(module: Module, hook: Hook) -> RemovableHandle:
    """Call `hook(module, prefix, keep_vars)` before the module's state is saved."""
    return add_hook(module._state_dict_pre_hooks, hook)


def register_state_dict_post_hook(module: Module, hook: Hook) -> RemovableHandle:
    """Call `hook(module, state_dict, prefix, local_metadata)` after the module's state is saved."""
    return add_hook(module._state_dict_hooks, hook)


def register_load_state_dict_pre_hook(module: Module, hook: Hook) -> RemovableHandle:
    """Call `hook` before loading, with the module and the arguments of `_load_from_state_dict`."""
    return module._register_load_state_dict_pre_hook(hook, with_module=True)


def register_bare_load_pre_hook(
    module: Module, hook: Hook, with_module: bool = False
) -> RemovableHandle:
    """The older form of `register_load_state_dict_pre_hook`, which may leave out the module."""
    is_wrapped = with_module and callable(hook)
    return add_hook(
        module._load_state_dict_pre_hooks, _WrappedHook(hook, module) if is_wrapped else hook
    )


def register_load_state_dict_post_hook(module: Module, hook: Hook) -> RemovableHandle:
    """Call `hook(module, incompatible_keys)` after loading. It may edit the two lists of keys."""
    return add_hook(module._load_state_dict_post_hooks, hook)


def _hooked_arguments(module: Module, args: Any, kwargs: Any) -> tuple[Any, Any]:
    # A snapshot, since a hook may remove itself.
    for key, hook in (*_global_forward_pre_hooks.items(), *module._forward_pre_hooks.items()):
        with_kwargs = key in module._forward_pre_hooks_with_kwargs
        changed = hook(module, args, kwargs) if with_kwargs else hook(module, args)
        if changed is None:
            continue
        if not with_kwargs:
            args = changed if isinstance(changed, tuple) else (changed,)
        elif isinstance(changed, tuple) and len(changed) == 2:
            args, kwargs = changed
        else:
            raise RuntimeError(
                f"{type(module).__name__}: a forward pre-hook with with_kwargs returned "
                f"{type(changed).__name__}; return (args, kwargs) or None"
            )
    return args, kwargs


def _after_forward(module: Module) -> list[_WithOptions]:
    return [
        _WithOptions(hook, key in with_kwargs, key in always_called)
        for table, with_kwargs, always_called in [
            (
                _global_forward_hooks,
                _global_forward_hooks_with_kwargs,
                _global_forward_hooks_always_called,
            ),
            (
                module._forward_hooks,
                module._forward_hooks_with_kwargs,
                module._forward_hooks_always_called,
            ),
        ]
        for key, hook in table.items()
    ]


def _has_any_global_hook() -> bool:
    return bool(
        _global_forward_pre_hooks
        or _global_forward_hooks
        or _global_backward_pre_hooks
        or _global_backward_hooks
    )


def call_with_hooks(module: Module, args: Any, kwargs: Any) -> Any:
    if global_hooks_in_use and not _has_any_global_hook():
        global_hooks_in_use.clear()
    output, waiting, taps = None, None, None
    before = [*_global_backward_pre_hooks.values(), *module._backward_pre_hooks.values()]
    after = [*_global_backward_hooks.values(), *module._backward_hooks.values()]
    if before or after:
        taps = load_module("autobit.nn.modules.backward_hooks").GradientTaps(module, before, after)

    def run(entry: _WithOptions) -> Any:
        inputs = (args, kwargs) if entry.with_kwargs else (args,)
        changed = entry.hook(module, *inputs, output)
        return output if changed is None else changed

    try:
        args, kwargs = _hooked_arguments(module, args, kwargs)
        args = taps.around_inputs(args) if taps else args
        output = module.forward(*args, **kwargs)
        waiting = _after_forward(module)
        while waiting:
            output = run(waiting.pop(0))
    except Exception:
        for entry in _after_forward(module) if waiting is None else waiting:
            if entry.always_call:
                output = run(entry)
        raise
    return taps.around_output(output) if taps else output
