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
import gc
import os
import re
import sys
import types
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from autobit.compiler.capture.cues import Cues
from autobit.compiler.capture.draws import NumPyDraws
from autobit.compiler.capture.facts import (
    CELL,
    ITEM,
    ITEM_OR_NONE,
    LENGTH,
    NODE,
    RESULT,
    VALUE_TYPES,
    Facts,
)
from autobit.compiler.capture.names import line_that_changes, names_in
from autobit.compiler.capture.origins import (
    Line,
    Origin,
    Unreplayable,
    origin_of,
    origin_of_class,
    origin_of_module,
    user_line,
)
from autobit.func import functional_call
from autobit.nn import Module
from autobit.optim.lr_scheduler import LRScheduler
from autobit.optim.optimizer import LIVE_OPTIONS, SWITCHES, Group, Optimizer
from autobit.tape.nodes import Watchers
from autobit.tape.views import node_of
from autobit.tensor import Tensor

MOST_FACTS = 200_000
MOST_ARRAY_BYTES = 1 << 20

_ALWAYS_FOLLOWED = {"_parameters", "_buffers", "_modules", "__wrapped__"}
_SCHEDULE_POSITION = {
    "_last_lr",
    "last_epoch",
    "T_cur",
    "T_i",
    "best",
    "num_bad_epochs",
    "cooldown_counter",
}
_READS_ENVIRONMENT = type(os.environ).__getitem__.__code__
_ANY_NAME = "code that computes the names of attributes"
_MEMOIZED = type(functools.cache(id))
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
_WRAPPED_METHODS = (staticmethod, classmethod)
_OWN = (Origin.ENGINE, Origin.LAYERS)


class Snapshot:
    """`scheduled` is the path of a noted value that a scheduler's step would change."""

    def __init__(self, on_tensor: Callable[[Tensor], None], refuse: Callable[[Unreplayable], None]):
        self.facts = Facts()
        self.tensors: dict[int, Tensor] = {}
        self.codes: dict[types.CodeType, None] = {}
        self.scheduled: str | None = None
        self.tensor_options: list[Tensor] = []
        self._on_tensor, self._refuse = on_tensor, refuse
        self._seen: dict[int, Any] = {}
        self._groups: dict[int, Group] = {}
        self._queue: list[tuple[Any, str]] = []
        self._globals: set[tuple[int, str]] = set()
        self._cues = Cues()
        self._cues.give_words("attribute", _ALWAYS_FOLLOWED)
        self.draws = NumPyDraws()
        self._cues.on_first([("attribute", "random"), _ANY_NAME], self.draws.watch_the_global_one)

    def reach(self, value: Any, path: str) -> None:
        self._queue.append((value, path))
        self._drain()

    def enter(self, code: types.CodeType, scope: dict[str, Any]) -> None:
        """Hear that `code` is about to run, with these globals."""
        origin = origin_of(code.co_filename)
        if code not in self.codes:
            self.codes[code] = None
            self._cues.give(code)
            if origin is not Origin.ENGINE:
                self._learn_names(code, origin)
        if origin is Origin.USER:
            used = [x for x in names_in(code).globals if (id(scope), x) not in self._globals]
            self._globals.update((id(scope), name) for name in used)
            for name in used:
                self._note(ITEM if name in scope else ITEM_OR_NONE, scope, name, name)
        self._drain()

    def line(self, path: str = "") -> Line:
        """The user's line that uses or changes what is at `path`, or else the function's first."""
        codes = [x for x in self.codes if origin_of(x.co_filename) is Origin.USER]
        first = Line(codes[0].co_filename, codes[0].co_firstlineno) if codes else user_line()
        return line_that_changes(codes, re.findall(r"\w+", path)) or first

    def _learn_names(self, code: types.CodeType, origin: Origin) -> None:
        names = names_in(code)
        self._cues.give_words("attribute", names.attributes)
        # Whatever called this code, the engine perhaps, may have found it by its own name.
        self._cues.give_words("method", {code.co_name, *names.methods})
        if origin is Origin.USER:
            self._cues.give_words("attribute", names.strings)
            self._cues.give_words("string", names.strings)
            for name in names.imports:
                self._note(ITEM_OR_NONE, sys.modules, name, name)
            if names.computes_names:
                self._cues.give(_ANY_NAME)
        elif origin is Origin.LAYERS:
            if not names.globals.isdisjoint(("getattr", "hasattr", "vars")):
                self._cues.give_words("attribute", names.strings)
            # An option that an optimizer reads outside `live_numbers` is not live after all.
            self._cues.give_words("string", names.strings.difference(SWITCHES))
        elif code is _READS_ENVIRONMENT:
            self._queue.append((os.environ, "os.environ"))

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
            elif type(value) is str:
                self._cues.give(("string", value))
                self._cues.give(("attribute", value))
            elif not (value is None or type(value) in VALUE_TYPES or id(value) in self._seen):
                self._seen[id(value)] = value
                self._visit(value, path)

    def _visit(self, value: Any, path: str) -> None:
        if self.draws.meet(value, path):
            return
        if isinstance(value, Tensor):
            self._visit_tensor(value, path)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value, path)
        elif isinstance(value, (types.ModuleType, type)):
            self._visit_namespace(value, path)
        elif isinstance(value, (np.ndarray, bytearray, array.array)):
            self._visit_data(value, path)
        elif isinstance(value, (weakref.ref, contextvars.ContextVar)):
            read = value if isinstance(value, weakref.ref) else functools.partial(value.get, None)
            self._note(RESULT, read, None, path)
        elif isinstance(value, Iterator) and not hasattr(value, "write"):
            what = f"the function uses the iterator `{path}`"
            remedy = "advance it outside, and pass its item as an argument"
            self._refuse(Unreplayable(what, remedy, self.line(path)))
        else:
            self._queue += [(getattr(value, x), path) for x in _HOLDERS.get(type(value), ())]
            if type(value) is _MEMOIZED:
                # Only the collector can see its table of results.
                self._queue += [(x, f"the cache of {path}") for x in gc.get_referents(value)]
            self._visit_items(value, path)
            self._visit_attributes(value, path)

    def _visit_tensor(self, tensor: Tensor, path: str) -> None:
        self.tensors[id(tensor)] = tensor
        node = node_of(tensor)
        for expression in ("{owner}._array", "{owner}._bits", NODE):
            self.facts.add(expression, tensor, None, path)
        if tensor._base is not None:
            self.facts.add(NODE, tensor._base, None, path)
        if node is not None:
            self._note("{owner}.watchers", node, None, f"the hooks of {path}")
        if vars(tensor) or origin_of_class(type(tensor)) not in _OWN:
            self._visit_attributes(tensor, path)
        else:
            self.facts.add(LENGTH, vars(tensor), None, path)
        self._on_tensor(tensor)

    def _visit_function(self, function: types.FunctionType, path: str) -> None:
        def follow() -> None:
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
                with contextlib.suppress(ValueError):  # not assigned yet
                    self._note(CELL, cell, None, name)
            if origin_of(function.__code__.co_filename) is Origin.USER:
                for field in ("__code__", "__defaults__", "__kwdefaults__"):
                    self._note("{owner}." + field, function, None, path)

        self._cues.on_first([function.__code__], follow)
        if origin_of(function.__code__.co_filename) is Origin.USER:
            self._follow_named(vars(function), path)
            # Decorators and `getattr` put attributes on functions, to count or to remember.
            self.facts.add(LENGTH, vars(function), None, path)

    def _visit_namespace(self, value: types.ModuleType | type, path: str) -> None:
        members = vars(value)
        if isinstance(value, type):
            self._queue += [(base, base.__name__) for base in value.__bases__]
            if origin_of_class(value) is Origin.USER:
                self.facts.add(LENGTH, members, None, path)
                # Python calls special methods without any code naming them.
                self._cues.give_words(
                    "method", {x for x in members if x[:2] == "__" and callable(members[x])}
                )
                self._follow_named(members, path)
        elif origin_of_module(value.__name__) is Origin.USER:
            self._follow_named(members, path)

    def _visit_data(self, data: Any, path: str) -> None:
        def contents() -> tuple[Any, ...]:
            seen = np.asarray(data)
            return seen.shape, seen.dtype, seen.tobytes()

        if np.asarray(data).nbytes > MOST_ARRAY_BYTES or np.asarray(data).dtype.hasobject:
            what = f"the function uses `{path}`, an array that is too large to check on each call"
            self._refuse(Unreplayable(what, "convert it outside with from_numpy", self.line(path)))
        else:
            before = contents()
            self.facts.add(RESULT, lambda: contents() == before, None, path)

    def _visit_items(self, value: Any, path: str) -> None:
        if isinstance(value, (tuple, frozenset)):
            self._queue += [(item, f"{path}[{n}]") for n, item in enumerate(value)]
        elif id(value) in self._groups:
            self._visit_options(value, path)
        elif isinstance(value, (dict, types.MappingProxyType)):
            look_up = ITEM_OR_NONE if hasattr(value, "__missing__") else ITEM
            for key in self.facts.add_items(value, path):
                shown = repr(key) if type(key) in VALUE_TYPES else "..."
                if type(key) is not str:
                    self._queue.append((key, f"a key of {path}"))
                self._note(look_up, value, key, f"{path}[{shown}]")
        elif isinstance(value, (list, set, deque)):
            items = self.facts.add_items(value, path)
            self._queue += [(item, f"{path}[{n}]") for n, item in enumerate(items)]
        elif isinstance(value, Watchers):
            self._queue += [(value.hooks, path), (value.after_accumulation, path)]

    def _visit_options(self, group: Group, path: str) -> None:
        def follow(key: str) -> None:
            self._note(ITEM, group, key, f"{path}[{key!r}]")
            if key in LIVE_OPTIONS:
                self.scheduled = f"{path}[{key!r}]"

        self.facts.add(LENGTH, group, None, path)
        for key, value in group.items():
            if key in LIVE_OPTIONS and not isinstance(value, Tensor):
                self._cues.on_first([("string", key)], functools.partial(follow, key))
            elif key in LIVE_OPTIONS:
                self.tensor_options.append(value)
                self._note(ITEM, group, key, f"{path}[{key!r}]")
            else:
                follow(key)
            if key in SWITCHES:
                self.facts.add("(not {owner}[{key}])", group, key, f"{path}[{key!r}]")

    def _visit_attributes(self, value: Any, path: str) -> None:
        kind = type(value)
        origin = origin_of_class(kind)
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
        if isinstance(value, Module):
            # Its members are noted before others stand in for them.
            names = {*vars(value).get("_parameters", ()), *vars(value).get("_buffers", ())}
            cue = functools.partial(self._cues.give_words, "attribute", names)
            self._cues.on_first([functional_call.__code__], cue)
        if isinstance(value, Optimizer):
            # A group that was reached before its optimizer is guarded like any other dict.
            self._groups.update((id(x), x) for x in vars(value).get("param_groups", ()))
        if isinstance(value, LRScheduler):
            for name in _SCHEDULE_POSITION & vars(value).keys():
                reads = functools.partial(setattr, self, "scheduled", f"{path}.{name}")
                self._cues.on_first([("attribute", name)], reads)
        for base in kind.__mro__ if origin is Origin.USER else ():
            for name, slot in vars(base).items():
                if isinstance(slot, types.MemberDescriptorType):
                    expression = "getattr({owner}, {key}, None)"
                    follow = functools.partial(
                        self._note, expression, value, name, f"{path}.{name}"
                    )
                    self._cues.on_first([("attribute", name), ("method", name), _ANY_NAME], follow)

    def _follow_named(self, members: Mapping[str, Any], path: str) -> None:
        def follow(name: str) -> None:
            self._note(ITEM if name in members else ITEM_OR_NONE, members, name, f"{path}.{name}")

        for name, member in list(members.items()):
            if type(name) is str:
                cues: list[Any] = [("attribute", name)]
                # So `optimizer.step()` does not name a counter called `step`.
                if not (member is None or type(member) in VALUE_TYPES):
                    cues.append(("method", name))
                # The engine may call it, and it may have been defined under another name.
                function = member.__func__ if type(member) in _WRAPPED_METHODS else member
                if type(function) is types.FunctionType:
                    cues.append(function.__code__)
                if not name.startswith("__"):
                    cues.append(_ANY_NAME)
                self._cues.on_first(cues, functools.partial(follow, name))
