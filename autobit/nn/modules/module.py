"""The base class of every layer and model."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Self

from autobit.core import dtypes
from autobit.core.loading import load_module
from autobit.nn.modules import casting, hooks, state
from autobit.nn.modules.tree import ModuleTree
from autobit.tape.nodes import set_grad, zero_grad_of

__all__ = ["Module"]


def _unimplemented(module: Module, *args: Any, **kwargs: Any) -> Any:
    """What the module computes. Call the module itself, so that its hooks run."""
    raise NotImplementedError(f'{module._get_name()} has no "forward" method; define one')


class Module(ModuleTree):
    """A function with state. Subclass it, assign layers in `__init__`, and define `forward`.

    A `Parameter`, `Buffer` or `Module` that is assigned to an attribute is registered.
    """

    training: bool
    _backward_hooks: OrderedDict[int, Any]
    _backward_pre_hooks: OrderedDict[int, Any]
    _forward_hooks: OrderedDict[int, Any]
    _forward_pre_hooks: OrderedDict[int, Any]
    _state_dict_pre_hooks: OrderedDict[int, Any]
    _state_dict_hooks: OrderedDict[int, Any]
    _load_state_dict_pre_hooks: OrderedDict[int, Any]
    _load_state_dict_post_hooks: OrderedDict[int, Any]

    # Saved with the state, for a `_load_from_state_dict` that tells older checkpoints apart.
    _version = 1
    _compiled_call: Callable[..., Any] | None = None

    forward: Callable[..., Any] = _unimplemented

    def __init__(self) -> None:
        super().__init__()
        self.training = True
        self._backward_hooks = OrderedDict()
        self._backward_pre_hooks = OrderedDict()
        self._forward_hooks = OrderedDict()
        self._forward_pre_hooks = OrderedDict()
        self._state_dict_pre_hooks = OrderedDict()
        self._state_dict_hooks = OrderedDict()
        self._load_state_dict_pre_hooks = OrderedDict()
        self._load_state_dict_post_hooks = OrderedDict()

    def __getstate__(self) -> dict[str, Any]:
        attributes = super().__getstate__()
        attributes.pop("_compiled_call", None)
        return attributes

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._compiled_call is not None:
            return self._compiled_call(*args, **kwargs)
        if (
            self._forward_hooks
            or self._forward_pre_hooks
            or self._backward_hooks
            or self._backward_pre_hooks
        ):
            return hooks.call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        return hooks.call_with_hooks(self, args, kwargs)

    def compile(self, **options: Any) -> None:
        """Make calls of this module run through `autobit.compile`, which takes the options."""
        # The compiler builds on this class, and loads LLVM.
        compiler = load_module("autobit.compiler")
        self._compiled_call = compiler.compile(self._call_impl, **options)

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
        body = "\n".join([settings, *children] if settings else children).replace("\n", "\n  ")
        return f"{self._get_name()}(\n  {body}\n)"

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if not name[0].isdigit()]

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
    to = casting.to
    to_empty = casting.to_empty
    type = casting.to_type
    bfloat16 = casting.float_cast(dtypes.bfloat16)
    half = casting.float_cast(dtypes.float16)
    float = casting.float_cast(dtypes.float32)
    double = casting.float_cast(dtypes.float64)
