"""A profile hook that reads each piece of code before it runs, and hears of each impure call."""

from __future__ import annotations

import sys
import threading
import types
from collections.abc import Callable, Container, Iterable
from types import CodeType, FrameType
from typing import Any

from autobit.compiler.capture.border import TapeBorder
from autobit.compiler.capture.facts import RESULT
from autobit.compiler.capture.kinds import MISSING, attributes_of, is_a, member_of, overrides
from autobit.compiler.capture.known import is_pure
from autobit.compiler.capture.names import ITS_TYPE, Import, Names, Path, names_in
from autobit.compiler.capture.options import keys_named
from autobit.compiler.capture.origins import Origin, Unreplayable, declared_by, origin_of, user_line
from autobit.compiler.capture.owners import Owners
from autobit.compiler.capture.snapshot import ANY_NAME, PROBES, WHOLE_GROUPS, Snapshot
from autobit.core import modes
from autobit.optim.optimizer import SWITCHES

_MODES = vars(modes).keys()  # which the key of a call has
# With these a library names a class after its caller's module, or stops a `repr` from recursing.
_HOUSEKEEPING = ("_getframe", "_getframemodulename", "get_ident")
_PYTHONS = (Origin.STANDARD, Origin.STATELESS)


def _caller_of(frame: FrameType, through: Container[Origin]) -> Origin:
    """The origin of the innermost running code that is not of these."""
    while frame.f_back and origin_of(frame.f_code.co_filename) in through:
        frame = frame.f_back
    return origin_of(frame.f_code.co_filename)


def _is_impure_call(frame: FrameType, function: Any) -> bool:
    """The layers count too, since they call the user's hooks and iterate the user's data."""
    if _caller_of(frame, _PYTHONS) not in (Origin.USER, Origin.LAYERS) or is_pure(function):
        return False
    is_stateless = origin_of(frame.f_code.co_filename) is Origin.STATELESS
    return not (is_stateless and function.__name__ in _HOUSEKEEPING)


def _value_at(frame: FrameType, path: Path) -> Any:
    """MISSING unless each attribute on the way is a plain one of its instance."""
    code = frame.f_code
    is_local = path[0] in (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
    value = (frame.f_locals if is_local else frame.f_globals).get(path[0], MISSING)
    for name in path[1:]:
        if name == ITS_TYPE:
            return value if value is MISSING else type(value)
        members, kind = attributes_of(value), type(value)
        is_plain = member_of(kind, name) is MISSING and not overrides(kind, "__getattribute__")
        value = members.get(name, MISSING) if is_plain and type(members) is dict else MISSING
    return value


def _absolute(statement: Import, scope: dict[str, Any]) -> str:
    if not statement.level:
        return statement.name
    package = scope.get("__package__")
    if package is None:
        package = str(scope.get("__name__")).rsplit(".", "__path__" not in scope)[0]
    return ".".join(filter(None, [package.rsplit(".", statement.level - 1)[0], statement.name]))


class Watch:
    """`unreached` is set if some code runs whose closure no name led to, and may be a one-off."""

    def __init__(
        self,
        snapshot: Snapshot,
        owners: Owners,
        border: TapeBorder,
        refuse: Callable[[Unreplayable], None],
    ) -> None:
        self._snapshot, self._owners, self._border, self._refuse = snapshot, owners, border, refuse
        self._unwatched: FrameType | None = None
        # The engine's code that has run before, as in most events. By id, since code hashes slowly.
        self._engines: dict[int, CodeType] = {}
        self._read: set[CodeType] = set()  # as the user's
        self._nested: set[CodeType] = set()  # in code that ran, which may have made the function
        self._may_see_grads = False
        self.unreached: Unreplayable | None = None

    def hook(self) -> Callable[[FrameType, str, Any], None]:
        """A plain function, which Python calls sooner than an object, some fifty times an op."""
        engines, snapshot = self._engines, self._snapshot

        def on_event(frame: FrameType, event: str, argument: Any) -> None:
            if self._unwatched is not None or id(frame.f_code) not in engines:
                self._hear(frame, event, argument)
            elif snapshot.queue and event == "call":
                snapshot.drain()

        return on_event

    def _hear(self, frame: FrameType, event: str, argument: Any) -> None:
        if self._snapshot.is_stopped:
            sys.setprofile(None)
            return
        if self._unwatched is not None:
            if event == "return" and frame is self._unwatched:
                self._unwatched = None
                caller = _caller_of(frame.f_back or frame, _PYTHONS)
                if is_a(argument, types.ModuleType) and caller is Origin.USER:
                    self._imported(argument)
        elif event == "call":
            self._enter(frame)
        elif event == "c_call" and _is_impure_call(frame, argument):
            if argument is threading.get_ident:
                self._snapshot.facts.add(RESULT, argument, None, "threading.get_ident()")
                return
            what = f"the function calls `{argument.__qualname__}`, which a replay would leave out"
            remedy = "move that outside, and pass in what it returns as a tensor"
            self._refuse(Unreplayable(what, remedy, user_line(frame)))

    def _enter(self, frame: FrameType) -> None:
        code, snapshot = frame.f_code, self._snapshot
        origin = origin_of(code.co_filename)
        if origin is Origin.UNWATCHED:
            self._unwatched = frame
            return
        if origin is Origin.ENGINE:
            self._engines[id(code)] = code
        if code not in snapshot.codes:
            snapshot.codes[code] = None
            snapshot.triggers.fire(code)
            self._nested.update(x for x in code.co_consts if type(x) is CodeType)
            if origin is not Origin.ENGINE:
                names = names_in(code)
                snapshot.triggers.fire_words("attribute", names.attributes)
                # Whatever called this code, the engine perhaps, may have found it by its own name.
                snapshot.triggers.fire_words("method", {code.co_name, *names.methods})
                if origin is Origin.LAYERS:
                    self._read_layers(names, frame.f_globals)
                words = names.attributes | names.strings
                self._may_see_grads |= bool(None in names.searched or {"grad", "_grad"} & words)
        if _caller_of(frame, (Origin.STANDARD,)) is Origin.USER:
            self._enter_as_users(frame)
        elif origin is Origin.LAYERS and declared_by(code.co_filename) != "members":
            self._search(frame, [name for name in names_in(code).searched if name])
        elif origin is Origin.OUTSIDE:
            what = f"the function calls `{code.co_name}`, which a replay would leave out"
            self._refuse(Unreplayable(what, "call it outside", user_line(frame)))
        snapshot.drain()
        if origin is Origin.USER:
            self._check_known(frame)

    def _enter_as_users(self, frame: FrameType) -> None:
        code, scope, snapshot = frame.f_code, frame.f_globals, self._snapshot
        names = names_in(code)
        if code not in self._read:
            self._read.add(code)
            snapshot.triggers.fire_words("word", names.attributes)
            snapshot.triggers.fire_words("call", names.methods)
            for text in names.strings:
                snapshot.hear(text)
            for key in keys_named(code):
                snapshot.triggers.fire(WHOLE_GROUPS if key is None else ("option", key))
            if names.probes:
                snapshot.triggers.fire(PROBES)
        for name in names.globals:
            snapshot.note_global(scope, name)
            if name not in scope:
                snapshot.note_global(frame.f_builtins, name)
        for name in (_absolute(statement, scope) for statement in names.imports):
            snapshot.note_global(sys.modules, name)
            snapshot.note_global(sys.modules, name.partition(".")[0])
        self._search(frame, names.searched)

    def _search(self, frame: FrameType, paths: Iterable[Path | None]) -> None:
        for path in paths:
            found = MISSING if path is None else _value_at(frame, path)
            if found is MISSING:
                self._snapshot.triggers.fire(ANY_NAME)
            else:
                self._snapshot.search(found)

    def _read_layers(self, names: Names, scope: dict[str, Any]) -> None:
        snapshot = self._snapshot
        if names.probes:
            snapshot.triggers.fire_words("attribute", names.strings)
        if declared_by(scope["__file__"]) == "options":
            # An option that an optimizer reads outside `live_numbers` is not live after all.
            snapshot.triggers.fire_words("option", names.strings.difference(SWITCHES))
        for name in (names.globals & scope.keys()) - _MODES:
            value = scope[name]
            if is_a(value, types.ModuleType):
                for member in (names.attributes | names.methods) & vars(value).keys():
                    snapshot.note_global(vars(value), member, walks_on=False)
            elif is_a(value, (dict, list, set)) or not (name.isupper() or callable(value)):
                snapshot.note_global(scope, name)

    def _imported(self, module: Any) -> None:
        for name, found in sys.modules.copy().items():
            if found is module:
                self._snapshot.note_global(sys.modules, name)
        self._snapshot.drain()

    def _check_known(self, frame: FrameType) -> None:
        code = frame.f_code
        if code.co_freevars and code not in self._snapshot.functions and code not in self._nested:
            what = f"the function runs `{code.co_qualname}`, which no name leads to"
            self.unreached = Unreplayable(what, "call it by a name, or outside", user_line(frame))

    # The rest makes it the `Observer` of `core/events.py`.

    def grad_set(self, tensor: Any, grad: Any) -> None:
        self._owners.note_grad(tensor, grad, is_unseen=not self._may_see_grads)

    def grad_read(self) -> None:
        self._may_see_grads = True

    def backward_starts(self, roots: Iterable[Any]) -> None:
        self._may_see_grads = True
        if refusal := self._border.check_pass(roots):
            self._refuse(refusal)

    def members_replaced(self, names: Iterable[str]) -> None:
        self._snapshot.triggers.fire_words("attribute", names)
        self._snapshot.drain()

    def options_shown(self) -> None:
        self._snapshot.triggers.fire(WHOLE_GROUPS)
        self._snapshot.drain()

    def unrepeatable(self, what: str, remedy: str) -> None:
        self._refuse(Unreplayable(f"the function {what}", remedy))

    def tensor_asked(self, name: str, asker: FrameType) -> None:
        if _caller_of(asker, _PYTHONS) is Origin.USER:
            self.unrepeatable(f"asks for a tensor's `{name}`", "do that outside")
