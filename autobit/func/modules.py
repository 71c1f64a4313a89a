"""Modules as functions of their parameters."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from typing import Any

from autobit.core.events import announce
from autobit.nn.modules.batchnorm import _BatchNorm
from autobit.nn.modules.module import Module
from autobit.nn.utils._named_member_accessor import table_of
from autobit.ops.copies.joining import stack
from autobit.tensor import Tensor

State = Mapping[str, Tensor | None]


def _merged(given: State | Sequence[State]) -> dict[str, Tensor | None]:
    tables = [given] if isinstance(given, Mapping) else given
    if not isinstance(tables, (tuple, list)) or not all(isinstance(x, Mapping) for x in tables):
        raise ValueError(
            f"functional_call: got a {type(given).__name__} of parameters; "
            "pass a dict, or a tuple of dicts"
        )
    merged: dict[str, Tensor | None] = {}
    for name, tensor in (item for table in tables for item in table.items()):
        if name in merged:
            raise ValueError(f"functional_call: {name!r} is in several dicts; pass it once")
        if not (tensor is None or isinstance(tensor, Tensor)):
            raise TypeError(
                f"functional_call: {name!r} is a {type(tensor).__name__}; pass a tensor or None"
            )
        merged[name] = tensor
    return merged


def _with_ties(given: dict[str, Tensor | None], own: State) -> dict[str, Tensor | None]:
    """`given`, under every name that the module has for each of those tensors."""
    chosen: dict[int, str] = {}
    for name in filter(own.__contains__, given):
        first = chosen.setdefault(id(own[name]), name)
        if given[first] is not given[name]:
            raise ValueError(
                f"functional_call: {first!r} and {name!r} are tied, but got different values; "
                "pass one of them, or tie_weights=False"
            )
    return {name: given[chosen[id(x)]] for name, x in own.items() if id(x) in chosen} | given


def _table_for(module: Module, name: str) -> tuple[dict[str, Any], str]:
    path, _, key = name.rpartition(".")
    return table_of(module.get_submodule(path), key), key


@contextmanager
def _reparametrize_module(
    module: Module,
    parameters_and_buffers: State | Sequence[State],
    tie_weights: bool = False,
    strict: bool = False,
) -> Iterator[None]:
    """A block in which the module has these tensors in place of its own."""
    given = _merged(parameters_and_buffers)
    own: dict[str, Tensor] = dict(module.named_parameters(remove_duplicate=False))
    own.update(module.named_buffers(remove_duplicate=False))
    given = _with_ties(given, own) if tie_weights else given
    if strict and own.keys() != given.keys():
        raise RuntimeError(
            f"functional_call: missing keys {sorted(own.keys() - given.keys())}, unexpected keys "
            f"{sorted(given.keys() - own.keys())}; pass the module's own names, or strict=False"
        )
    places = [_table_for(module, name) for name in given]
    announce("members_replaced", [key for _, key in places])
    before = [{key: table[key]} if key in table else {} for table, key in places]
    try:
        for (table, key), tensor in zip(places, given.values()):
            table[key] = tensor
        yield
        if isinstance(named := parameters_and_buffers, MutableMapping):
            for name, (table, key) in zip(given, places):
                if name in named and table.get(key) is not given[name]:
                    named[name] = table.get(key)
    finally:
        for (table, key), entry in zip(places, before):
            table.update(entry) if entry else table.pop(key, None)


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: State | Sequence[State],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """`module(*args, **kwargs)`, with these tensors in place of its parameters and buffers.

    The module is as it was afterwards. With `tie_weights`, a tensor replaces all that are tied to
    the one it names. With `strict`, the names must be exactly the module's. If the call assigns a
    new tensor to a name, as in `self.count = self.count + 1`, a single dict receives it.
    """
    with _reparametrize_module(module, parameter_and_buffer_dicts, tie_weights, strict):
        args = () if args is None else args if isinstance(args, tuple) else (args,)
        return module(*args, **(kwargs or {}))


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of like models, stacked as new leaves, for `vmap`."""
    if len({(type(model), model.training) for model in models}) != 1:
        raise RuntimeError(
            f"stack_module_state: got {[type(model).__name__ for model in models]}; "
            "pass at least one model, all of one class and in one training mode"
        )

    def stacked(tables: list[dict[str, Any]]) -> dict[str, Tensor]:
        return {
            name: stack([table[name].detach() for table in tables]).requires_grad_(x.requires_grad)
            for name, x in tables[0].items()
        }

    parameters = [dict(model.named_parameters()) for model in models]
    return stacked(parameters), stacked([dict(model.named_buffers()) for model in models])


def replace_all_batch_norm_modules_(root: Module) -> Module:
    """Have every batch norm in a module drop its running statistics, which `vmap` cannot update."""
    for layer in root.modules():
        if isinstance(layer, _BatchNorm):
            layer.track_running_stats = False
            for name in "running_mean", "running_var", "num_batches_tracked":
                setattr(layer, name, None)
    return root
