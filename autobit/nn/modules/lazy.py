"""Modules that find the shapes of their tensors at their first call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from autobit.nn.parameter import is_lazy
from autobit.tensor import Tensor

if TYPE_CHECKING:
    from autobit.nn.modules.module import Module as _Base
else:
    _Base = object

__all__ = ["LazyModuleMixin"]


class LazyModuleMixin(_Base):
    """A first base for a module that has an `UninitializedParameter` or an `UninitializedBuffer`.

    Its first call passes the arguments to `initialize_parameters`, and then makes the module a
    `cls_to_become`, if that is set. Loading a `state_dict` gives the tensors their shapes too.
    """

    cls_to_become: type[Any] | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._load_hook = self._register_load_state_dict_pre_hook(self._lazy_load_hook)
        self._initialize_hook = self.register_forward_pre_hook(
            self._infer_parameters, with_kwargs=True
        )

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Override it to `materialize` and fill the tensors, given the arguments of a call."""
        raise NotImplementedError(f"{self._get_name()} has no initialize_parameters; define one")

    def has_uninitialized_params(self) -> bool:
        """Whether any of the module's own tensors has no shape yet."""
        return any(map(is_lazy, (*self._parameters.values(), *self._buffers.values())))

    def _lazy_load_hook(self, state_dict: dict[str, Any], prefix: str, *reports: Any) -> None:
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            saved = state_dict.get(prefix + name)
            if is_lazy(tensor) and isinstance(saved, Tensor) and not is_lazy(saved):
                tensor.materialize(saved.shape)

    def _infer_parameters(self, module: Any, args: Any, kwargs: Any = None) -> None:
        module.initialize_parameters(*args, **(kwargs or {}))
        if module.has_uninitialized_params():
            raise RuntimeError(
                f"{module._get_name()}: initialize_parameters left a tensor uninitialized; "
                "call materialize on each"
            )
        module._initialize_hook.remove()
        module._load_hook.remove()
        del module._initialize_hook, module._load_hook
        if module.cls_to_become is not None:
            module.__class__ = module.cls_to_become
