"""Functions that run before and after a module's `forward`, its backward, and its checkpoints."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.core.loading import load_module
from autobit.tensor.history import RemovableHandle

if TYPE_CHECKING:
    from collections import OrderedDict

    from autobit.nn.modules.module import Module

Hook = Callable[..., Any]


class _WithOptions(NamedTuple):
    hook: Hook
    with_kwargs: bool = False
    always_call: bool = False


def _add(
    table: OrderedDict[int, Any], hook: Hook, prepend: bool, *options: bool
) -> RemovableHandle:
    handle = RemovableHandle(table, hook)
    if any(options):
        table[handle.id] = _WithOptions(hook, *options)
    table.move_to_end(handle.id, last=not prepend)
    return handle


def _entries(table: OrderedDict[int, Any]) -> list[_WithOptions]:
    """A snapshot, since a hook may remove itself."""
    return [x if isinstance(x, _WithOptions) else _WithOptions(x) for x in table.values()]


def register_forward_pre_hook(
    module: Module, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
) -> RemovableHandle:
    """Call `hook(module, args)` before `forward`. What it returns replaces the arguments.

    With `with_kwargs` it is `hook(module, args, kwargs)`, and returns both or None.
    """
    return _add(module._forward_pre_hooks, hook, prepend, with_kwargs)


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
    return _add(module._forward_hooks, hook, prepend, with_kwargs, always_call)


def register_full_backward_pre_hook(
    module: Module, hook: Hook, prepend: bool = False
) -> RemovableHandle:
    """Call `hook(module, grad_output)` before the backward. What it returns replaces that tuple."""
    return _add(module._backward_pre_hooks, hook, prepend)


def register_full_backward_hook(
    module: Module, hook: Hook, prepend: bool = False
) -> RemovableHandle:
    """Call `hook(module, grad_input, grad_output)` after the backward.

    `grad_input` has an entry for each positional argument, and what the hook returns replaces it.
    """
    return _add(module._backward_hooks, hook, prepend)


def register_state_dict_pre_hook(module: Module, hook: Hook) -> RemovableHandle:
    """Call `hook(module, prefix, keep_vars)` before the module's state is saved."""
    return RemovableHandle(module._state_dict_pre_hooks, hook)


def register_state_dict_post_hook(module: Module, hook: Hook) -> RemovableHandle:
    """Call `hook(module, state_dict, prefix, local_metadata)` after the module's state is saved."""
    return RemovableHandle(module._state_dict_hooks, hook)


def register_load_state_dict_pre_hook(module: Module, hook: Hook) -> RemovableHandle:
    """Call `hook` before loading, with the module and the arguments of `_load_from_state_dict`."""
    return RemovableHandle(module._load_state_dict_pre_hooks, hook)


def register_bare_load_pre_hook(
    module: Module, hook: Hook, with_module: bool = False
) -> RemovableHandle:
    """The older form of `register_load_state_dict_pre_hook`, which may leave out the module."""
    return register_load_state_dict_pre_hook(
        module, hook if with_module else functools.partial(_without_module, hook)
    )


def _without_module(hook: Hook, module: Module, *args: Any) -> None:
    hook(*args)


def register_load_state_dict_post_hook(module: Module, hook: Hook) -> RemovableHandle:
    """Call `hook(module, incompatible_keys)` after loading. It may edit the two lists of keys."""
    return RemovableHandle(module._load_state_dict_post_hooks, hook)


def _hooked_arguments(module: Module, args: Any, kwargs: Any) -> tuple[Any, Any]:
    for hook, with_kwargs, _ in _entries(module._forward_pre_hooks):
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


def call_with_hooks(module: Module, args: Any, kwargs: Any) -> Any:
    output, waiting = None, None
    taps = (
        load_module("autobit.nn.modules.backward_hooks").GradientTaps(module)
        if module._backward_hooks or module._backward_pre_hooks
        else None
    )

    def run(entry: _WithOptions) -> Any:
        inputs = (args, kwargs) if entry.with_kwargs else (args,)
        changed = entry.hook(module, *inputs, output)
        return output if changed is None else changed

    try:
        args, kwargs = _hooked_arguments(module, args, kwargs)
        args = taps.around_inputs(args) if taps else args
        output = module.forward(*args, **kwargs)
        waiting = _entries(module._forward_hooks)
        while waiting:
            output = run(waiting.pop(0))
    except Exception:
        for entry in _entries(module._forward_hooks) if waiting is None else waiting:
            if entry.always_call:
                output = run(entry)
        raise
    return taps.around_output(output) if taps else output
