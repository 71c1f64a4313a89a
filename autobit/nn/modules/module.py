"""The base class of every layer and model."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Self, TypeVar

from autobit.core import dtypes
from autobit.core.loading import load_module
from autobit.nn.modules import casting, hooks, state
from autobit.nn.modules.global_hooks import *  # noqa: F403
from autobit.nn.modules.hooks import (
    _global_backward_hooks as _global_backward_hooks,
    _global_backward_pre_hooks as _global_backward_pre_hooks,
    _global_forward_hooks as _global_forward_hooks,
    _global_forward_hooks_always_called as _global_forward_hooks_always_called,
    _global_forward_hooks_with_kwargs as _global_forward_hooks_with_kwargs,
    _global_forward_pre_hooks as _global_forward_pre_hooks,
    _has_any_global_hook as _has_any_global_hook,
    _WrappedHook as _WrappedHook,
    global_hooks_in_use,
)
from autobit.nn.modules.tables import registration_hooks
from autobit.nn.modules.tree import ModuleTree
from autobit.nn.parameter import Buffer as Buffer, Parameter as Parameter
from autobit.tape.nodes import set_grad, zero_grad_of

__all__ = ["Module"]

# Libraries import these from here, as they do the global hooks.
_EXTRA_STATE_KEY_SUFFIX, _IncompatibleKeys = state.EXTRA_STATE, state.IncompatibleKeys
_global_parameter_registration_hooks = registration_hooks["_parameters"]
_global_buffer_registration_hooks = registration_hooks["_buffers"]
_global_module_registration_hooks = registration_hooks["_modules"]


def _addindent(s_: str, numSpaces: int) -> str:
    """Indent every line but the first."""
    return s_.replace("\n", "\n" + " " * numSpaces)


def _unimplemented(module: Module, *args: Any, **kwargs: Any) -> Any:
    """What the module computes. Call the module itself, so that its hooks run."""
    raise NotImplementedError(f'{module._get_name()} has no "forward" method; define one')


_forward_unimplemented = _unimplemented  # as PyTorch calls it


class Module(ModuleTree):
    """A function with state. Subclass it, assign layers in `__init__`, and define `forward`.

    A `Parameter`, `Buffer` or `Module` that is assigned to an attribute is registered.
    """

    training: bool
    _backward_hooks: OrderedDict[int, Any]
    _backward_pre_hooks: OrderedDict[int, Any]
    _forward_hooks: OrderedDict[int, Any]
    _forward_pre_hooks: OrderedDict[int, Any]
    _forward_hooks_with_kwargs: OrderedDict[int, bool]
    _forward_hooks_always_called: OrderedDict[int, bool]
    _forward_pre_hooks_with_kwargs: OrderedDict[int, bool]
    _state_dict_pre_hooks: OrderedDict[int, Any]
    _state_dict_hooks: OrderedDict[int, Any]
    _load_state_dict_pre_hooks: OrderedDict[int, Any]
    _load_state_dict_post_hooks: OrderedDict[int, Any]

    # Saved with the state, for a `_load_from_state_dict` that tells older checkpoints apart.
    _version = 1
    _compiled_call_impl: Callable[..., Any] | None = None
    _is_full_backward_hook: bool | None = None
    # Whether `__init__` goes on to the bases that follow `Module`.
    call_super_init = False
    dump_patches = False
    T_destination = TypeVar("T_destination")

    forward: Callable[..., Any] = _forward_unimplemented

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(
                f"{type(self).__name__}.__init__() got {len(args)} positional arguments and the "
                f"keywords {list(kwargs)}, but Module takes none; leave them out"
            )
        super().__init__()
        object.__setattr__(self, "training", True)
        vars(self).update({table: OrderedDict() for table in hooks.HOOK_TABLES})
        if self.call_super_init:
            super(ModuleTree, self).__init__(*args, **kwargs)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A plain call goes straight to `forward`, which would pass an override by.
        if "_call_impl" in vars(cls) and cls.__call__ is Module.__call__:
            cls.__call__ = cls._wrapped_call_impl  # type: ignore[method-assign]

    def __getstate__(self) -> dict[str, Any]:
        attributes = super().__getstate__()
        attributes.pop("_compiled_call_impl", None)
        for hook in self._forward_pre_hooks.values():
            # Only a leaf can be copied, and the next call computes this tensor again.
            if isinstance(hook, state.WeightHook) and hook._tensor_name in attributes:
                attributes[hook._tensor_name] = attributes[hook._tensor_name].detach()
        return attributes

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_forward_hooks_with_kwargs" not in state:
            hooks.upgrade_tables(self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._compiled_call_impl is not None:
            return self._compiled_call_impl(*args, **kwargs)
        if (
            self._forward_hooks
            or self._forward_pre_hooks
            or self._backward_hooks
            or self._backward_pre_hooks
            or global_hooks_in_use
        ):
            return hooks.call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    def _wrapped_call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        return (self._compiled_call_impl or self._call_impl)(*args, **kwargs)

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        return hooks.call_with_hooks(self, args, kwargs)

    def compile(self, **options: Any) -> None:
        """Make calls of this module run through `autobit.compile`, which takes the options."""
        # The compiler builds on this class, and loads LLVM.
        compiler = load_module("autobit.compiler")
        self._compiled_call_impl = compiler.compile(self._call_impl, **options)

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and below, which dropout and batch norm obey."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode is {mode!r}; pass True or False")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or fill them with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                set_grad(parameter, None)
            else:
                zero_grad_of(parameter)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every submodule, children first, and then on this module."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def get_extra_state(self) -> Any:
        """Override it to put any object in `state_dict`, beside the tensors."""
        raise RuntimeError(f"{self._get_name()} has no extra state; override get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        """Override it to take back what `get_extra_state` gave."""
        raise RuntimeError(f"{self._get_name()} has no extra state; override set_extra_state")

    def extra_repr(self) -> str:
        """The settings that `repr` shows. Override it."""
        return ""

    def _get_name(self) -> str:
        return type(self).__name__

    def _child_reprs(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        settings, children = self.extra_repr(), self._child_reprs()
        if not children and "\n" not in settings:
            return f"{self._get_name()}({settings})"
        body = _addindent("\n".join([settings, *children] if settings else children), 2)
        return f"{self._get_name()}(\n  {body}\n)"

    register_backward_hook = hooks.register_backward_hook
    register_forward_hook = hooks.register_forward_hook
    register_forward_pre_hook = hooks.register_forward_pre_hook
    register_full_backward_hook = hooks.register_full_backward_hook
    register_full_backward_pre_hook = hooks.register_full_backward_pre_hook
    register_state_dict_pre_hook = hooks.register_state_dict_pre_hook
    register_state_dict_post_hook = hooks.register_state_dict_post_hook
    register_load_state_dict_pre_hook = hooks.register_load_state_dict_pre_hook
    register_load_state_dict_post_hook = hooks.register_load_state_dict_post_hook
    _register_state_dict_hook = hooks.register_state_dict_post_hook
    _register_load_state_dict_pre_hook = hooks.register_bare_load_pre_hook

    _load_from_state_dict = state.load_own
    _save_to_state_dict = state.save_own
    load_state_dict = state.load_state_dict
    state_dict = state.state_dict

    _apply = casting.convert_tensors
    cpu = casting.cpu
    cuda = casting.cuda
    share_memory = casting.share_memory
    to = casting.to
    to_empty = casting.to_empty
    type = casting.to_type
    bfloat16 = casting.float_cast(dtypes.bfloat16)
    half = casting.float_cast(dtypes.float16)
    float = casting.float_cast(dtypes.float32)
    double = casting.float_cast(dtypes.float64)
