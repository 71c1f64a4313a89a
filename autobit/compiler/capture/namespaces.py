"""The attributes of functions, modules, classes and instances, each noted once it is named."""

from __future__ import annotations

import functools
import sys
import types
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from autobit.compiler.capture import known
from autobit.compiler.capture.facts import ITEM, ITEM_OR_MISSING, SLOT, TYPE
from autobit.compiler.capture.kinds import (
    MISSING,
    attributes_of,
    is_a,
    is_sealed_type,
    overrides,
    slots_of,
)
from autobit.compiler.capture.options import GROUPS, visit_groups
from autobit.compiler.capture.origins import (
    Origin,
    is_installed,
    origin_of,
    origin_of_class,
    origin_of_module,
)
from autobit.compiler.capture.snapshot import ANY_NAME, MODULES, NEVER_CALLED, PROBES, Snapshot
from autobit.core.borrowed_names import home_of
from autobit.dispatch import Op
from autobit.optim.lr_scheduler import LRScheduler
from autobit.optim.optimizer import Optimizer
from autobit.tensor import Tensor

_SCHEDULE_POSITION = {
    "_last_lr", "last_epoch", "T_cur", "T_i", "best", "num_bad_epochs", "cooldown_counter",
}  # fmt: skip
# What functions and classes have besides their dict.
_FIELDS = ("__name__", "__qualname__", "__doc__", "__annotations__", "__closure__", "__defaults__")


def visit_function(snapshot: Snapshot, function: types.FunctionType, path: str) -> None:
    def follow() -> None:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            snapshot.queue.append((cell, name))
        if origin_of(function.__code__.co_filename) is Origin.USER:
            for field in ("__code__", "__defaults__", "__kwdefaults__"):
                snapshot.note("{owner}." + field, function, None, path)

    snapshot.functions.add(function.__code__)
    snapshot.triggers.on_first([function.__code__], follow)
    if not _is_part_of_a_library(function):
        # Decorators and `getattr` put attributes on functions, to count or to remember.
        snapshot.note_keys(vars(function), path, at_once=False)
        _follow_named(snapshot, function, vars(function), path)
        _follow_fields(snapshot, function, path)
        what, remedy = f"`{path}.__globals__`", "name the variable itself"
        snapshot.triggers.on_first(
            [("word", "__globals__")], lambda: snapshot.give_up(what, remedy, path)
        )


def _follow_fields(snapshot: Snapshot, owner: Any, path: str) -> None:
    for field in _FIELDS[: 3 if is_a(owner, type) else None]:
        note = functools.partial(snapshot.note, "{owner}." + field, owner, None, f"{path}.{field}")
        snapshot.triggers.on_first(
            [("attribute" if field == "__defaults__" else "word", field)], note
        )


def visit_module(snapshot: Snapshot, module: types.ModuleType, path: str) -> None:
    members: Any = attributes_of(module)
    snapshot.queue.append((type(module), path))
    if origin_of_module(members) is not Origin.USER:
        _follow_in_library(snapshot, members, path)
    else:
        # A computed name in a large package is taken to be among the strings that were heard.
        snapshot.note_keys(members, path, at_once=False)
        own = [] if is_installed(members) else _items(members, None)
        settings = {name for name, member in own if _is_a_setting(name, member)}
        _follow_named(snapshot, module, members, path, settings)
        _follow_named(snapshot, None, members, path, members.keys() - settings)


def visit_all_modules(snapshot: Snapshot) -> None:
    """A module counts once a string has been heard that is its name, or the last part of that."""
    snapshot.triggers.fire(MODULES)
    for name in [x for x in [*sys.modules] if "." in x]:
        note = functools.partial(snapshot.note_global, sys.modules, name)
        members = attributes_of(sys.modules.get(name))
        if type(members) is dict and _is_of_the_project(members):
            snapshot.triggers.on_first([("string", name.rpartition(".")[2])], note)


def _is_of_the_project(members: dict[str, Any]) -> bool:
    return origin_of_module(members) is Origin.USER and not is_installed(members)


def _is_a_setting(name: str, member: Any) -> bool:
    """Whether a global is one that a name which is put together from pieces may be meant for."""
    home = attributes_of(sys.modules.get(home_of(type(member))))
    is_foreign = type(home) is dict and is_installed(home) and not is_a(member, known.DATA)
    is_private = name.startswith("_") or is_a(member, types.ModuleType)
    return is_a(member, Tensor) or not (is_private or is_foreign)


def visit_class(snapshot: Snapshot, kind: type, path: str) -> None:
    origin, members = origin_of_class(kind), vars(kind)
    if origin is Origin.STATELESS or (is_sealed_type(kind) and origin is not Origin.USER):
        return
    snapshot.note_keys(members, path, at_once=origin is Origin.USER)
    if origin is Origin.ENGINE:
        _follow_in_library(snapshot, members, path)
        return
    snapshot.queue += [(x, x.__name__) for x in (*kind.__bases__, type(kind))]
    # Python calls special methods without any code naming them.
    special = [name for name, x in members.items() if str(name)[:2] == "__" and callable(x)]
    if origin is Origin.USER:
        snapshot.facts.add("{owner}.__mro__", kind, None, path)
        snapshot.triggers.fire_words("method", special)
        _follow_named(snapshot, kind, members, path)
        _follow_fields(snapshot, kind, path)
    else:
        others = {name: x for name, x in members.items() if _function_in(x) is None}
        snapshot.triggers.fire_words("method", others.keys() & special)
        _follow_named(snapshot, None, members, path, others)
        _follow_in_library(snapshot, members, path, members.keys() - others.keys())


def visit_attributes(snapshot: Snapshot, value: Any, path: str) -> None:
    kind, members = type(value), attributes_of(value)
    origin = origin_of_class(kind)
    if members is MISSING:
        what = f"`{path}`, a {kind.__name__} that hides its attributes"
        snapshot.give_up(what, "use it outside, and pass in the values", path)
    elif origin is Origin.ENGINE and not is_a(value, Tensor):
        if members is not None:
            snapshot.queue.append((members.get("__wrapped__"), path))
            _follow_in_library(snapshot, members, path)
            snapshot.triggers.on_first([PROBES], lambda: snapshot.facts.add_keys(members, path))
    else:
        snapshot.queue.append((kind, kind.__name__))
        if not is_sealed_type(kind) and (members is not None or origin is Origin.USER):
            snapshot.facts.add(TYPE, value, None, path)
        if kind is OrderedDict and not members:  # each layer has several
            snapshot.triggers.on_first([PROBES], lambda: snapshot.facts.add_keys(members, path))  # type: ignore[arg-type]
        elif members is not None:
            _visit_own_dict(snapshot, value, members, path)
        for slot in slots_of(kind) if not is_a(value, Tensor) or origin is Origin.USER else ():
            name = slot.__name__
            triggers = [("attribute", name), ("method", name), ANY_NAME, ("all of", id(value))]
            if origin_of_class(slot.__objclass__) is not Origin.ENGINE:
                note = functools.partial(snapshot.note, SLOT, value, slot, f"{path}.{name}")
                snapshot.triggers.on_first(triggers, note)


def _visit_own_dict(snapshot: Snapshot, value: Any, members: dict[str, Any], path: str) -> None:
    kind, names = type(value), members.keys()
    snapshot.note_keys(members, path, at_once=origin_of_class(kind) is not Origin.LAYERS)
    is_direct = not overrides(kind, "__getattribute__")
    snapshot.facts.add(
        "{owner}.__dict__" if is_direct else "attributes_of({owner})", value, 0, path
    )
    if is_a(value, LRScheduler):
        for name in _SCHEDULE_POSITION & names:
            reads = functools.partial(setattr, snapshot, "read_of_schedule", f"{path}.{name}")
            snapshot.triggers.on_first([("attribute", name), ("all of", id(value))], reads)
    elif is_a(value, Optimizer) and _is_list_of_dicts(members.get(GROUPS)):
        visit_groups(snapshot, value, members, f"{path}.{GROUPS}")
        names -= {GROUPS}  # type: ignore[assignment]
    _follow_named(snapshot, value, members, path, names)


def _member(snapshot: Snapshot, members: Mapping[str, Any], name: str, path: str) -> Any:
    """Note it. The dict of an instance may be of any class: `self.__dict__ = self`."""
    is_plain = type(members) in (dict, types.MappingProxyType) and name in members
    return snapshot.facts.add(
        ITEM if is_plain else ITEM_OR_MISSING, members, name, f"{path}.{name}"
    )


def _follow_named(
    snapshot: Snapshot, owner: Any, members: Mapping[str, Any], path: str, names: Any = None
) -> None:
    """Computed names count if there is an `owner`."""

    def follow(name: str) -> None:
        snapshot.queue.append((_member(snapshot, members, name, path), f"{path}.{name}"))

    for name, member in _items(members, names):
        triggers: list[Any] = [("attribute", name)]
        # So `optimizer.step()` does not name a counter called `step`.
        if type(member) not in NEVER_CALLED:
            triggers.append(("method", name))
        # The engine may call it, and it may have been defined under another name.
        if function := _function_in(member):
            triggers.append(function.__code__)
        if owner is not None and not name.startswith("__"):
            triggers += ANY_NAME, ("all of", id(owner))
        snapshot.triggers.on_first(triggers, functools.partial(follow, name))


def _follow_in_library(
    snapshot: Snapshot, members: Mapping[str, Any], path: str, names: Any = None
) -> None:
    """A member counts if the user's code names it, or if it is a method and runs."""

    def follow(name: str) -> None:
        member = _member(snapshot, members, name, path)
        # The engine's own objects are no state, whatever word happens to name them.
        is_internal = is_engines and not (callable(member) or is_a(member, types.ModuleType))
        if not (is_internal or _is_part_of_a_library(_function_in(member) or member)):
            snapshot.queue.append((member, f"{path}.{name}"))

    is_class = type(members) is types.MappingProxyType
    is_engines = "__file__" in members and origin_of_module(members) is Origin.ENGINE  # type: ignore[arg-type]
    is_engines = is_engines and "__path__" not in members
    for name, member in _items(members, names):
        triggers: list[Any] = [("word", name)]
        if type(member) not in NEVER_CALLED:
            triggers.append(("call", name))
        if is_class and (function := _function_in(member)):
            triggers.append(function.__code__)
        snapshot.triggers.on_first(triggers, functools.partial(follow, name))


def _items(members: Any, names: Iterable[str] | None) -> list[tuple[str, Any]]:
    pairs = [*(dict.items(members) if is_a(members, dict) else members.items())]
    return [x for x in pairs if type(x[0]) is str and (names is None or x[0] in names)]


def _function_in(member: Any) -> types.FunctionType | None:
    function = member.__func__ if type(member) in (staticmethod, classmethod) else member
    return function if type(function) is types.FunctionType else None


def _is_part_of_a_library(value: Any) -> bool:
    """Whether it is a function or an op of theirs, and not one that wraps the user's."""
    if type(value) is types.FunctionType:
        is_wrapper = "__wrapped__" in vars(value) or value.__closure__ is not None
        return origin_of(value.__code__.co_filename) is not Origin.USER and not is_wrapper
    return is_a(value, (Op, np.ufunc, type(np.sum)))


def _is_list_of_dicts(value: Any) -> bool:
    return type(value) is list and all(type(x) is dict for x in value)
