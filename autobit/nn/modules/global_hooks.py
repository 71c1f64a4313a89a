"""Hooks that every module has, for profilers and debuggers."""

from __future__ import annotations

from autobit.nn.modules import hooks
from autobit.nn.modules.hooks import Hook, Hooks, add_hook
from autobit.nn.modules.tables import registration_hooks
from autobit.tensor.history import RemovableHandle

__all__ = [
    "register_module_backward_hook",
    "register_module_buffer_registration_hook",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
    "register_module_module_registration_hook",
    "register_module_parameter_registration_hook",
]


def _on_calls(table: Hooks, hook: Hook, *options: tuple[Hooks, bool]) -> RemovableHandle:
    handle = add_hook(table, hook, False, *options)
    hooks.global_hooks_in_use.add(True)
    return handle


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """`register_forward_pre_hook` for every module."""
    return _on_calls(hooks._global_forward_pre_hooks, hook)


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """`register_forward_hook` for every module."""
    return _on_calls(
        hooks._global_forward_hooks,
        hook,
        (hooks._global_forward_hooks_with_kwargs, with_kwargs),
        (hooks._global_forward_hooks_always_called, always_call),
    )


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """`register_full_backward_pre_hook` for every module."""
    return _on_calls(hooks._global_backward_pre_hooks, hook)


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """`register_full_backward_hook` for every module."""
    return _on_calls(hooks._global_backward_hooks, hook)


def register_module_backward_hook(hook: Hook) -> RemovableHandle:
    """`register_backward_hook` for every module."""
    older = hooks.older_hook("register_module_backward_hook", hook)
    return _on_calls(hooks._global_backward_hooks, older)


def register_module_parameter_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, parameter)` for each one registered. Its result replaces that."""
    return add_hook(registration_hooks["_parameters"], hook)


def register_module_buffer_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, buffer)` for each one registered. Its result replaces that."""
    return add_hook(registration_hooks["_buffers"], hook)


def register_module_module_registration_hook(hook: Hook) -> RemovableHandle:
    """Call `hook(module, name, submodule)` for each one registered. Its result replaces that."""
    return add_hook(registration_hooks["_modules"], hook)
