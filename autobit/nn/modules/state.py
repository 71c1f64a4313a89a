"""A module's tensors as a flat dict, and back."""

from __future__ import annotations

import functools
import warnings
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.core import dtypes
from autobit.core.borrowed_names import home_of
from autobit.core.device import CPU
from autobit.core.grad_mode import no_grad
from autobit.dispatch import check_writable
from autobit.nn.parameter import Parameter, is_lazy
from autobit.tensor import Tensor

if TYPE_CHECKING:
    from autobit.nn.modules.module import Module

EXTRA_STATE = "_extra_state"
# Keys of `local_metadata`. The second holds a list of writes that wait until all is checked.
_ASSIGN, _DEFERRED = "assign_to_params_buffers", "deferred_writes"


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` could not pair up."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not (self.missing_keys or self.unexpected_keys):
            return "<All keys matched successfully>"
        missing, unexpected = self
        return f"IncompatibleKeys(missing_keys={missing}, unexpected_keys={unexpected})"


class WeightHook:
    """A forward pre-hook that computes the attribute `_tensor_name` from its module's members."""

    _tensor_name: str

    def upgrade(self, state_dict: dict[str, Any], prefix: str) -> None:
        """Bring the entries of the module at `prefix` into the form that it saves."""


def _overrides(module: Module, method: str) -> bool:
    return sum(method in vars(cls) for cls in type(module).__mro__) > 1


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

    They are detached unless `keep_vars`. A module that overrides `get_extra_state` adds its result.
    """
    if destination is None:
        destination = OrderedDict()
        vars(destination)["_metadata"] = OrderedDict()
    metadata = {"version": module._version}
    getattr(destination, "_metadata", {})[prefix[:-1]] = metadata
    for hook in list(module._state_dict_pre_hooks.values()):
        hook(module, prefix, keep_vars)
    module._save_to_state_dict(destination, prefix, keep_vars)
    for name, child in module._modules.items():
        if child is not None:
            child.state_dict(
                destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars
            )
    for hook in list(module._state_dict_hooks.values()):
        changed = hook(module, destination, prefix, metadata)
        destination = destination if changed is None else changed
    return destination


def save_own(module: Module, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
    """Enter one module's state, without its children's. Override it to save something else."""
    for name, tensor in _own_tensors(module).items():
        destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
    if _overrides(module, "get_extra_state"):
        destination[prefix + EXTRA_STATE] = module.get_extra_state()


def _mismatch(key: str, target: Tensor, source: object, assign: bool) -> str | None:
    """Why `source` cannot be loaded into `target`, if it cannot."""
    if not isinstance(source, Tensor):
        return f"{key} is {type(source).__name__}; pass a tensor"
    if source.shape != target.shape:
        return f"size mismatch for {key}: got shape {list(source.shape)}, need {list(target.shape)}"
    if assign:
        if target.requires_grad and not dtypes.is_inexact(source.dtype):
            return f"{key} is {source.dtype}, which cannot require gradients; leave out assign=True"
    elif source.is_meta and not target.is_meta:
        return f"{key} is on the meta device, and has no values to copy; load a real checkpoint"
    elif source.is_complex() and not target.is_complex():
        return f"{key} would lose its imaginary part in {target.dtype}; make the module complex"
    else:
        check_writable("load_state_dict", target)
    return None


def _adopt(owner: Module, name: str, source: Tensor) -> None:
    old = getattr(owner, name)
    # A float32 model that has memory stays one, as for programs whose `load` widened bfloat16.
    if (source._dtype, old._dtype, old._layout.device) == (dtypes.bfloat16, dtypes.float32, CPU):
        source = source.detach().float()
    if isinstance(old, Parameter):
        source = source if isinstance(source, Parameter) else Parameter(source, False)
        source.requires_grad_(old.requires_grad)
    setattr(owner, name, source)


def load_own(
    module: Module,
    state_dict: dict[str, Any],
    prefix: str,
    local_metadata: dict[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_msgs: list[str],
) -> None:
    """Load one module's state, without its children's. Override it to read older checkpoints."""
    for hook in list(module._load_state_dict_pre_hooks.values()):
        hook(
            state_dict,
            prefix,
            local_metadata,
            strict,
            missing_keys,
            unexpected_keys,
            error_msgs,
        )
    for hook in module._forward_pre_hooks.values():
        if isinstance(hook, WeightHook):
            hook.upgrade(state_dict, prefix)
    assign, tensors = local_metadata.get(_ASSIGN, False), _own_tensors(module)
    names = [*tensors, EXTRA_STATE] if _overrides(module, "set_extra_state") else list(tensors)
    writes: list[Callable[[], object]] = []
    for name in names:
        if (key := prefix + name) not in state_dict:
            missing_keys += [key] if strict else []
            continue
        source, target = state_dict[key], tensors.get(name)
        if target is None:
            writes.append(functools.partial(module.set_extra_state, source))
            continue
        if is_lazy(source) or is_lazy(target):
            if not is_lazy(source):
                error_msgs.append(f"{key} has no shape yet; call its materialize method first")
            elif not is_lazy(target):
                error_msgs.append(f"{key} was saved before it had values; save after a first call")
            continue
        if isinstance(source, Tensor) and (source.shape, target.shape) == ((1,), ()):
            source = source[0]
        if fault := _mismatch(key, target, source, assign):
            error_msgs.append(fault)
        elif assign:
            writes.append(functools.partial(_adopt, module, name, source))
        else:
            if target.is_meta and not source.is_meta:
                warnings.warn(
                    f"load_state_dict: {key} is on the meta device, so copying into it is a no-op; "
                    "pass assign=True, or call to_empty first",
                    stacklevel=2,
                )
            writes.append(functools.partial(target.copy_, source))
    for key in state_dict if strict else ():
        name, dot, _ = key.removeprefix(prefix).partition(".")
        known = module._modules.get(name) is not None if dot else name in names
        if key.startswith(prefix) and not known:
            unexpected_keys.append(key)
    if _DEFERRED in local_metadata:
        local_metadata[_DEFERRED] += writes
    else:
        _perform(writes)


@no_grad()
def _perform(writes: list[Callable[[], object]]) -> None:
    for write in writes:
        write()


def _loads_plainly(module: Module) -> bool:
    """Whether no code of the user's could look at the module in the middle of a load."""
    is_ours = home_of(module._load_from_state_dict).startswith("autobit.")
    # A lazy tensor gets its memory at once, and must not be left without values.
    is_whole = not any(map(is_lazy, _own_tensors(module).values()))
    return is_ours and is_whole and not module._load_state_dict_post_hooks


def load_state_dict(
    module: Module, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
) -> IncompatibleKeys:
    """Copy the values of a `state_dict` into the module; with `assign`, take its tensors instead.

    With `strict` the keys must be exactly the module's. If anything is refused, nothing is loaded,
    unless a module is lazy, or has a post-hook or its own `_load_from_state_dict`.
    """
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"load_state_dict: got {type(state_dict).__name__}; pass a dict of tensors")
    missing: list[str] = []
    unexpected: list[str] = []
    faults: list[str] = []
    writes: list[Callable[[], object]] = []
    settings: dict[str, Any] = {_ASSIGN: assign}
    if all(map(_loads_plainly, module.modules())):
        settings[_DEFERRED] = writes

    def load(owner: Module, entries: dict[str, Any], prefix: str) -> None:
        metadata = {**getattr(state_dict, "_metadata", {}).get(prefix[:-1], {}), **settings}
        owner._load_from_state_dict(entries, prefix, metadata, True, missing, unexpected, faults)
        for name, child in owner._modules.items():
            if child is not None:
                path = f"{prefix}{name}."
                load(child, {key: x for key, x in entries.items() if key.startswith(path)}, path)
        for hook in list(owner._load_state_dict_post_hooks.values()):
            hook(owner, IncompatibleKeys(missing, unexpected))

    # The module's own tensors under other keys must be read before any is written.
    entries = dict(state_dict)
    memories = {id(x._storage.root) for x in (*module.parameters(), *module.buffers())}
    for key, source in state_dict.items():
        if not assign and isinstance(source, Tensor) and id(source._storage.root) in memories:
            entries[key] = source if is_lazy(source) else source.detach().clone()
    load(module, entries, "")
    for label, found in (("Missing", missing), ("Unexpected", unexpected)):
        if strict and found:
            faults.append(f"{label} key(s) in state_dict: {found}; strict=False skips them")
    if faults:
        outcome = "nothing was" if _DEFERRED in settings else "not everything was"
        heading = f"load_state_dict: {outcome} loaded into {type(module).__name__}:"
        raise RuntimeError("\n  ".join([heading, *faults]))
    _perform(writes)
    return IncompatibleKeys(missing, unexpected)
