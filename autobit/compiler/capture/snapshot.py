"""The state that a function's code names and can reach, noted before that code runs.

The walk starts from the function and its arguments. It enters every container, but follows an
attribute, a global or a closure only once some code that names it is about to run. So a counter
that the step never looks at costs nothing, and may change freely.
"""

from __future__ import annotations

import array
import contextlib
import contextvars
import functools
import os
import pickle
import types
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from autobit.compiler.capture.facts import ITEM, ITEM_OR_NONE, LENGTH, RESULT, VALUE_TYPES, Facts
from autobit.compiler.capture.origins import (
    Origin,
    Unreplayable,
    names_in,
    origin_of,
    origin_of_module,
)
from autobit.optim.optimizer import ParamGroup
from autobit.tape.nodes import Watchers
from autobit.tensor import Tensor

MOST_FACTS = 200_000
MOST_ARRAY_BYTES = 1 << 20

_ALWAYS_FOLLOWED = {"_parameters", "_buffers", "_modules", "__wrapped__"}
_COMPUTES_NAMES = {"getattr", "hasattr", "setattr", "vars", "attrgetter", "__dict__", "asdict"}
# What objects that are written in C hold, with no code of their own to name it.
_HOLDERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
_OWN = (Origin.ENGINE, Origin.LAYERS)


class Snapshot:
    def __init__(self, on_tensor: Callable[[Tensor], None], refuse: Callable[[Unreplayable], None]):
        self.facts = Facts()
        self.tensors: dict[int, Tensor] = {}
        self.paths: dict[int, str] = {}
        self.codes: dict[types.CodeType, None] = {}
        self._on_tensor, self._refuse = on_tensor, refuse
        self._seen: dict[int, Any] = {}
        self._queue: list[tuple[Any, str]] = []
        self._names = set(_ALWAYS_FOLLOWED)
        self._follows_all = False
        self._globals: set[tuple[int, str]] = set()
        # What to do once a name is used, a string appears, or a code object runs.
        self._waiting: defaultdict[Any, list[Callable[[], None]]] = defaultdict(list)
        self._strings: set[str] = set()
        self._generators: list[tuple[Any, bytes, str]] = []
        self.watch_generator(np.random.mtrand._rand, "np.random")

    def reach(self, value: Any, path: str) -> None:
        self._queue.append((value, path))
        self._drain()

    def enter(self, code: types.CodeType, scope: dict[str, Any]) -> None:
        """Hear that `code` is about to run, with these globals."""
        origin = origin_of(code.co_filename)
        if code not in self.codes:
            self.codes[code] = None
            self._wake(code)
            if origin is not Origin.ENGINE:
                self._learn_names(code, origin)
        if origin is Origin.USER:
            used = [x for x in names_in(code).globals if (id(scope), x) not in self._globals]
            self._globals.update((id(scope), name) for name in used)
            for name in used:
                self._note(ITEM if name in scope else ITEM_OR_NONE, scope, name, name)
        self._drain()

    def watch_generator(self, generator: Any, path: str) -> None:
        """Draws from NumPy's generators are silent, so they are found from the state."""
        self._generators.append((generator, pickle.dumps(generator), path))

    def generator_used(self) -> str | None:
        used = (path for x, state, path in self._generators if pickle.dumps(x) != state)
        return next(used, None)

    def _learn_names(self, code: types.CodeType, origin: Origin) -> None:
        names = names_in(code)
        found = set(names.attributes)
        if origin is Origin.USER:
            found |= names.strings
            self._strings |= names.strings
            for text in names.strings:
                self._wake(("string", text))
            if not _COMPUTES_NAMES.isdisjoint(names.globals | names.attributes):
                self._follows_all = True
                found |= {key for key in self._waiting if type(key) is str}
        for name in found - self._names:
            self._names.add(name)
            self._wake(name)

    def _wake(self, key: Any) -> None:
        for action in self._waiting.pop(key, ()):
            action()

    def _note(self, expression: str, owner: Any, key: Any, path: str) -> None:
        """Note the value of an expression, and walk on from it."""
        self._queue.append((self.facts.add(expression, owner, key, path), path))

    def _drain(self) -> None:
        while self._queue:
            value, path = self._queue.pop()
            if len(self.facts) > MOST_FACTS:
                self._queue.clear()
                what = f"the function can reach over {MOST_FACTS} values, such as `{path}`"
                self._refuse(Unreplayable(what, "pass what it needs as arguments"))
            elif not (value is None or type(value) in VALUE_TYPES or id(value) in self._seen):
                self._seen[id(value)] = value
                self._visit(value, path)

    def _visit(self, value: Any, path: str) -> None:
        if isinstance(value, Tensor):
            self._visit_tensor(value, path)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value, path)
        elif isinstance(value, (types.ModuleType, type)):
            self._visit_namespace(value, path)
        elif isinstance(value, (np.ndarray, bytearray, array.array)):
            self._visit_data(value, path)
        elif isinstance(value, (np.random.Generator, np.random.RandomState)):
            self.watch_generator(value, path)
        elif isinstance(value, (weakref.ref, contextvars.ContextVar)):
            read = value if isinstance(value, weakref.ref) else functools.partial(value.get, None)
            self._note(RESULT, read, None, path)
        elif isinstance(value, Iterator) and not hasattr(value, "write"):
            what = f"the function uses the iterator `{path}`"
            self._refuse(Unreplayable(what, "advance it outside, and pass its item as an argument"))
        else:
            self._queue += [(getattr(value, x), path) for x in _HOLDERS.get(type(value), ())]
            self._visit_items(value, path)
            self._visit_attributes(value, path)

    def _visit_tensor(self, tensor: Tensor, path: str) -> None:
        self.tensors[id(tensor)], self.paths[id(tensor)] = tensor, path
        fields = ["_array", "_bits", "_storage", "_node"]
        fields += ["_node.watchers"] * tensor.requires_grad
        fields += ["_base._node"] * (tensor._base is not None)
        for field in fields:
            self.facts.add("{owner}." + field, tensor, None, path)
        if tensor._node is not None and tensor._node.watchers is not None:
            self._queue.append((tensor._node.watchers, f"the hooks of {path}"))
        if vars(tensor) or origin_of_module(type(tensor).__module__) not in _OWN:
            self._visit_attributes(tensor, path)
        self._on_tensor(tensor)

    def _visit_function(self, function: types.FunctionType, path: str) -> None:
        def follow() -> None:
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
                with contextlib.suppress(ValueError):  # not assigned yet
                    self._note("{owner}.cell_contents", cell, None, name)
            if origin_of(function.__code__.co_filename) is Origin.USER:
                for field in ("__code__", "__defaults__", "__kwdefaults__"):
                    self._note("{owner}." + field, function, None, path)

        if function.__code__ in self.codes:
            follow()
        else:
            self._waiting[function.__code__].append(follow)
        if origin_of(function.__code__.co_filename) is Origin.USER:
            self._follow_named(vars(function), path)

    def _visit_namespace(self, value: types.ModuleType | type, path: str) -> None:
        members = vars(value)
        if isinstance(value, type):
            self._queue += [(base, base.__name__) for base in value.__bases__]
            if origin_of_module(value.__module__) is Origin.USER:
                self._names |= {x for x, member in members.items() if _is_special_method(x, member)}
                self.facts.add(LENGTH, members, None, path)
                self._follow_named(members, path)
        elif origin_of_module(value.__name__) is Origin.USER:
            self._follow_named(members, path)
        elif value is os:
            self._when_named("environ", lambda: self._queue.append((os.environ, "os.environ")))

    def _visit_data(self, data: Any, path: str) -> None:
        def contents() -> tuple[Any, ...]:
            seen = np.asarray(data)
            return seen.shape, seen.dtype, seen.tobytes()

        if np.asarray(data).nbytes > MOST_ARRAY_BYTES or np.asarray(data).dtype.hasobject:
            what = f"the function uses `{path}`, an array that is too large to check on each call"
            self._refuse(Unreplayable(what, "convert it outside with from_numpy"))
        else:
            before = contents()
            self.facts.add(RESULT, lambda: contents() == before, None, path)

    def _visit_items(self, value: Any, path: str) -> None:
        if isinstance(value, (tuple, frozenset)):
            self._queue += [(item, f"{path}[{n}]") for n, item in enumerate(value)]
        elif isinstance(value, ParamGroup):
            self._visit_options(value, path)
        elif isinstance(value, (dict, types.MappingProxyType)):
            look_up = ITEM_OR_NONE if hasattr(value, "__missing__") else ITEM
            for key in self.facts.add_items(value, path):
                shown = repr(key) if type(key) in VALUE_TYPES else "..."
                self._queue.append((key, f"a key of {path}"))
                self._note(look_up, value, key, f"{path}[{shown}]")
        elif isinstance(value, (list, set, deque)):
            items = self.facts.add_items(value, path)
            self._queue += [(item, f"{path}[{n}]") for n, item in enumerate(items)]
        elif isinstance(value, Watchers):
            self._queue += [(value.hooks, path), (value.after_accumulation, path)]

    def _visit_options(self, group: ParamGroup, path: str) -> None:
        for key in group:
            follow = functools.partial(self._note, ITEM, group, key, f"{path}[{key!r}]")
            if key not in group.LIVE or key in self._strings:
                follow()
            else:
                self._waiting["string", key].append(follow)
            if key in group.SWITCHES:
                self.facts.add("(not {owner}[{key}])", group, key, f"{path}[{key!r}]")

    def _visit_attributes(self, value: Any, path: str) -> None:
        kind = type(value)
        origin = origin_of_module(kind.__module__)
        if origin is Origin.ENGINE and not isinstance(value, Tensor):
            self._queue.append((getattr(value, "__wrapped__", None), path))
            return
        self._queue.append((kind, kind.__name__))
        if isinstance(members := getattr(value, "__dict__", None), dict):
            # A new attribute may hide one of the class, or change what `hasattr` says.
            self.facts.add(LENGTH, members, None, path)
            self.facts.add("type({owner})", value, None, path)
            self.facts.add("{owner}.__dict__", value, None, path)
            self._follow_named(members, path)
        for base in kind.__mro__ if origin is Origin.USER else ():
            for name, slot in vars(base).items():
                if isinstance(slot, types.MemberDescriptorType):
                    self._when_named(name, functools.partial(self._follow_slot, value, name, path))

    def _follow_slot(self, value: Any, name: str, path: str) -> None:
        self._note("getattr({owner}, {key}, None)", value, name, f"{path}.{name}")

    def _when_named(self, name: str, action: Callable[[], None]) -> None:
        if name in self._names or self._follows_all:
            action()
        else:
            self._waiting[name].append(action)

    def _follow_named(self, members: Mapping[str, Any], path: str) -> None:
        def follow(name: str) -> None:
            self._note(ITEM if name in members else ITEM_OR_NONE, members, name, f"{path}.{name}")

        for name in list(members):
            if type(name) is str and (name in self._names or name[:2] != "__"):
                self._when_named(name, functools.partial(follow, name))


def _is_special_method(name: str, member: Any) -> bool:
    """Whether it is a method that Python calls without any code naming it."""
    return name.startswith("__") and isinstance(member, types.FunctionType)
