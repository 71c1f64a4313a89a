"""Tensors of a module that are computed from others whenever they are read."""

from __future__ import annotations

import contextlib
import copy
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn, TypeVar

from autobit.core.grad_mode import no_grad
from autobit.nn.modules.container import ModuleDict
from autobit.nn.modules.module import Module
from autobit.nn.modules.tree import register_member
from autobit.nn.parameter import Parameter, is_lazy
from autobit.nn.utils.parametrization_list import ParametrizationList, check_like
from autobit.tensor import Tensor

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "transfer_parametrizations_and_params",
    "type_before_parametrizations",
]

M = TypeVar("M", bound=Module)

_cache_enabled = 0
_cache: dict[ParametrizationList, Tensor] = {}
# A class is never changed once made, so a module and its copies can share it.
_classes: weakref.WeakValueDictionary[Any, type] = weakref.WeakValueDictionary()


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """In this block each parametrized tensor is computed once, when it is first read."""
    global _cache_enabled
    _cache_enabled += 1
    try:
        yield
    finally:
        _cache_enabled -= 1
        if not _cache_enabled:
            _cache.clear()


def _computed_attribute(name: str) -> property:
    def read(module: Module) -> Tensor:
        chain = module.parametrizations[name]
        if not _cache_enabled:
            return chain()
        if chain not in _cache:
            _cache[chain] = chain()
        return _cache[chain]

    def write(module: Module, value: Tensor) -> None:
        module.parametrizations[name].right_inverse(value)
        _cache.pop(module.parametrizations[name], None)

    return property(read, write)


def _refuse_pickling(module: Module, protocol: object) -> NoReturn:
    raise RuntimeError(
        f"{module._get_name()} is parametrized, and cannot be pickled; save its state_dict()"
    )


def _shallow_copy(module: M) -> M:
    twin = object.__new__(type(module))
    twin.__setstate__(module.__getstate__())
    return twin


def _deep_copy(module: M, memo: dict[int, Any]) -> M:
    twin = memo[id(module)] = object.__new__(type(module))
    twin.__setstate__(copy.deepcopy(module.__getstate__(), memo))
    return twin


def _give_properties(module: Module, names: Iterable[str]) -> None:
    """Make the module's class a subclass of its first one, with a property for each name."""
    key = base, wanted = type_before_parametrizations(module), frozenset(names)
    cls = _classes.get(key) if wanted else base
    if cls is None:
        members = {
            "_unparametrized": base,
            "__reduce_ex__": _refuse_pickling,
            "__copy__": getattr(base, "__copy__", _shallow_copy),
            "__deepcopy__": getattr(base, "__deepcopy__", _deep_copy),
            **{name: _computed_attribute(name) for name in wanted},
        }
        cls = _classes[key] = type(f"Parametrized{base.__name__}", (base,), members)
    module.__class__ = cls


def _install(module: Module, name: str, chain: ParametrizationList) -> None:
    if not isinstance(getattr(module, "parametrizations", None), ModuleDict):
        module.parametrizations = ModuleDict()
    # Not `add_module`, which refuses a name that a dict has as a method.
    module.parametrizations._modules[name] = chain
    if hasattr(module, name):
        delattr(module, name)
    _give_properties(module, module.parametrizations)


def _check_appended(parametrization: Module, present: Tensor) -> None:
    check_like("the parametrization", value := parametrization(present), present)
    if hasattr(parametrization, "right_inverse"):
        with contextlib.suppress(NotImplementedError):
            check_like("right_inverse", parametrization.right_inverse(value), present)


def register_parametrization(
    module: M, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> M:
    """Make a parameter or buffer read as `parametrization` of it, after any that it has already.

    The tensor moves to `module.parametrizations[tensor_name].original`. If the parametrization has
    a `right_inverse`, that gives the original, now and at each assignment. With `unsafe`, the
    result may have another dtype or shape.
    """
    op = "register_parametrization"
    if not isinstance(parametrization, Module):
        raise TypeError(f"{op}: got a {type(parametrization).__name__}; pass an nn.Module")
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            _check_appended(parametrization, getattr(module, tensor_name))
        module.parametrizations[tensor_name].append(parametrization).unsafe |= unsafe
        return module
    original = (module._parameters | module._buffers).get(tensor_name)
    if original is None or is_lazy(original):
        raise ValueError(
            f"{op}: {tensor_name!r} is no parameter or buffer of {module._get_name()}, or is "
            f"uninitialized; it has {[*module._parameters, *module._buffers]}"
        )
    _install(module, tensor_name, ParametrizationList([parametrization], original, unsafe))
    return module


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether this tensor of the module has a parametrization; without a name, whether any has."""
    chains = getattr(module, "parametrizations", None)
    if not isinstance(chains, ModuleDict):
        return False
    return len(chains) > 0 if tensor_name is None else tensor_name in chains


def remove_parametrizations(module: M, tensor_name: str, leave_parametrized: bool = True) -> M:
    """Make the tensor a plain one again, with its present value or else with that of `original`.

    If there is one original, it stays the same object, so an optimizer goes on training it.
    """
    op = "remove_parametrizations"
    if not is_parametrized(module, tensor_name):
        raise ValueError(
            f"{op}: {module._get_name()} has no parametrization on {tensor_name!r}; check the name"
        )
    chain = module.parametrizations[tensor_name]
    if not (chain.is_tensor or leave_parametrized):
        raise ValueError(
            f"{op}: {tensor_name!r} is made from {chain.ntensors} tensors, so none can take its "
            "place; pass leave_parametrized=True"
        )
    tensor = chain.originals()[0]
    if leave_parametrized:
        with no_grad():
            value = chain()
        if chain.is_tensor:
            tensor.data = value
        elif isinstance(tensor, Parameter):
            tensor = Parameter(value, any(x.requires_grad for x in chain.originals()))
        else:
            tensor = value
    del module.parametrizations[tensor_name]
    _give_properties(module, module.parametrizations)
    register_member(module, tensor_name, tensor)
    if not is_parametrized(module):
        del module.parametrizations
    return module


def type_before_parametrizations(module: Module) -> type[Module]:
    """The class that the module has without its parametrizations."""
    return vars(type(module)).get("_unparametrized", type(module))


def transfer_parametrizations_and_params(
    from_module: Module, to_module: M, tensor_name: str | None = None
) -> M:
    """Make `to_module` share the parametrizations and originals of one tensor, or of all."""
    if not is_parametrized(from_module):
        return to_module
    names = list(from_module.parametrizations) if tensor_name is None else [tensor_name]
    for name in names:
        if is_parametrized(to_module, name) or not is_parametrized(from_module, name):
            raise ValueError(
                f"transfer_parametrizations_and_params: {name!r} must be parametrized in "
                "from_module and not in to_module; check the name, or remove_parametrizations"
            )
    for name in names:
        _install(to_module, name, copy.copy(from_module.parametrizations[name]))
    return to_module
