"""A module's tensors as a flat dict, and back."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.autograd.grad_mode import no_grad
from autobit.core import dtypes
from autobit.dispatch import check_writable
from autobit.nn.parameter import Parameter
from autobit.tensor import Tensor

if TYPE_CHECKING:
    from autobit.nn.modules.module import Module

_EXTRA_STATE = "_extra_state"


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` could not pair up."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not (self.missing_keys or self.unexpected_keys):
            return "<All keys matched successfully>"
        missing, unexpected = self
        return f"IncompatibleKeys(missing_keys={missing}, unexpected_keys={unexpected})"


def _own_tensors(module: Module) -> dict[str, Tensor]:
    return {
        name: tensor
        for name, tensor in (*module._parameters.items(), *module._buffers.items())
        if tensor is not None and name not in module._non_persistent_buffers_set
    }


def state_dict(
    module: Module,
    destination: dict[str, Any] | None = None,
    prefix: str = "",
    keep_vars: bool = False,
) -> dict[str, Any]:
    """The parameters and persistent buffers by dotted path, on the module's own memory.

    They are detached unless `keep_vars`. A module with a `get_extra_state` method adds its result.
    """
    if destination is None:
        destination = OrderedDict()
    for name, tensor in _own_tensors(module).items():
        destination[prefix + name] = tensor if keep_vars else tensor.detach()
    if hasattr(type(module), "get_extra_state"):
        destination[prefix + _EXTRA_STATE] = module.get_extra_state()
    for name, child in module._modules.items():
        if child is not None:
            child.state_dict(
                destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars
            )
    return destination


def _mismatch(key: str, target: Tensor, source: object, assign: bool) -> str | None:
    """Why `source` cannot be loaded into `target`, if it cannot."""
    if not isinstance(source, Tensor):
        return f"{key} is {type(source).__name__}; pass a tensor"
    if source.shape != target.shape:
        return f"size mismatch for {key}: got shape {list(source.shape)}, need {list(target.shape)}"
    if assign:
        if target.requires_grad and not dtypes.is_inexact(source.dtype):
            return f"{key} is {source.dtype}, which cannot require gradients; leave out assign=True"
    elif source.is_complex() and not target.is_complex():
        return f"{key} would lose its imaginary part in {target.dtype}; make the module complex"
    else:
        check_writable("load_state_dict", target)
    return None


def _adopt(owner: Module, name: str, source: Tensor) -> None:
    if isinstance(old := getattr(owner, name), Parameter):
        source = source if isinstance(source, Parameter) else Parameter(source, False)
        source.requires_grad_(old.requires_grad)
    setattr(owner, name, source)


def load_state_dict(
    module: Module, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
) -> IncompatibleKeys:
    """Copy the values of a `state_dict` into the module; with `assign`, take its tensors instead.

    With `strict` the keys must be exactly the module's. If anything is refused, nothing is loaded.
    """
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"load_state_dict: got {type(state_dict).__name__}; pass a dict of tensors")
    keys: list[str] = []
    faults: list[str] = []
    writes: list[Callable[[], object]] = []
    memories = {id(x._storage.root) for x in (*module.parameters(), *module.buffers())}
    for path, owner in module.named_modules(remove_duplicate=False):
        prefix = f"{path}." if path else ""
        for name, target in _own_tensors(owner).items():
            keys.append(key := prefix + name)
            if key not in state_dict:
                continue
            source = state_dict[key]
            if isinstance(source, Tensor) and (source.shape, target.shape) == ((1,), ()):
                source = source[0]
            if fault := _mismatch(key, target, source, assign):
                faults.append(fault)
            elif assign:
                writes.append(functools.partial(_adopt, owner, name, source))
            else:
                # The module's own tensors under other keys must be read before any is written.
                if id(source._storage.root) in memories:
                    source = source.detach().clone()
                writes.append(functools.partial(target.copy_, source))
        if hasattr(type(owner), "set_extra_state"):
            keys.append(key := prefix + _EXTRA_STATE)
            if key in state_dict:
                writes.append(functools.partial(owner.set_extra_state, state_dict[key]))

    known = set(keys)
    missing = [key for key in keys if key not in state_dict]
    unexpected = [key for key in state_dict if key not in known]
    for label, found in (("Missing", missing), ("Unexpected", unexpected)):
        if strict and found:
            faults.append(f"{label} key(s) in state_dict: {found}; strict=False skips them")
    if faults:
        heading = f"load_state_dict: nothing was loaded into {type(module).__name__}:"
        raise RuntimeError("\n  ".join([heading, *faults]))
    with no_grad():
        for write in writes:
            write()
    return IncompatibleKeys(missing, unexpected)
