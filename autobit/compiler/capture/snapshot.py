"""The state that a function's code names and can reach, noted before that code runs.

The walk starts from the function and its arguments. It enters every container, but follows an
attribute, a global or a closure only once some code that names it is about to run. So a counter
that the step never looks at costs nothing, and may change freely. Whatever it comes to must be of a
kind whose state it can note, or the function is not replayed.
"""

from __future__ import annotations

import sys
import types
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from autobit.compiler.capture import known
from autobit.compiler.capture.facts import ITEM, ITEM_OR_MISSING, LENGTH, VALUE_TYPES, Facts
from autobit.compiler.capture.kinds import is_a, native_base
from autobit.compiler.capture.names import line_that_changes, words_of
from autobit.compiler.capture.origins import Line, Origin, Unreplayable, origin_of, user_line
from autobit.compiler.capture.streams import RESTARTS, Streams
from autobit.compiler.capture.triggers import Triggers
from autobit.tensor import Tensor

MOST_FACTS = 200_000

# Besides these and the code that runs, a trigger is a word in a role: any code's "attribute" or
# "method", a "word", "call" or "string" of the user's, an "option" of optimizers. Or it is
# ("all of", id(value)).
ANY_NAME = "code that computes the names of attributes"
PROBES = "code that may find an attribute missing"
MODULES = "code that looks in sys.modules"
WHOLE_GROUPS = "code that may use any option of an optimizer"

# The engine looks these up, and its code is not read.
_ALWAYS_FOLLOWED = ("_parameters", "_buffers", "_modules", "__wrapped__")
_ALWAYS_CALLED = ("forward", "setup_context", "backward", "vjp", "jvp", "vmap")
NEVER_CALLED = (*VALUE_TYPES, type(None), tuple, list, dict, set, deque, np.ndarray)
_SMALLEST_ADDRESS = 1 << 20


class Snapshot:
    """`visit` notes what one value holds, and adds that to `queue`."""

    def __init__(
        self,
        visit: Callable[[Snapshot, Any, str], None],
        on_tensor: Callable[[Tensor], None],
        refuse: Callable[[Unreplayable], None],
    ) -> None:
        self.facts, self.triggers, self.streams = Facts(), Triggers(), Streams()
        self.tensors: dict[int, Tensor] = {}
        self.codes: dict[types.CodeType, None] = {}
        self.functions: set[types.CodeType] = set()  # the code of those that have been reached
        self.addresses: set[int] = set()  # numbers that may be the `id` of an argument
        self.tensor_options: list[Tensor] = []
        self.arrays: list[tuple[Any, str]] = []
        self.is_stopped = False
        self.expects_a_set_up = False
        self._visit, self.on_tensor, self._refuse = visit, on_tensor, refuse
        self._seen: dict[int, Any] = {}
        self.groups: dict[int, str] = {}  # the path of each group of an optimizer
        self.read_of_schedule: str | None = None
        self.queue: list[tuple[Any, str]] = []
        self._globals: set[tuple[int, str]] = set()
        self.triggers.fire_words("attribute", _ALWAYS_FOLLOWED)
        self.triggers.fire_words("method", _ALWAYS_CALLED)
        for role in "attribute", "word":
            self.triggers.fire_words(role, ("pack_hook", "unpack_hook"))
        restarts = [("call", name) for name in RESTARTS]
        self.triggers.on_first(restarts, self.streams.expect_a_restart)
        self.triggers.on_first(
            [("attribute", "random"), ANY_NAME], self.streams.watch_the_global_one
        )

    def reach(self, value: Any, path: str) -> None:
        self.queue.append((value, path))
        self.drain()

    def has_reached(self, value: Any) -> bool:
        return id(value) in self._seen or id(value) in self.groups

    @property
    def scheduled(self) -> str | None:
        """The path of a noted value that a scheduler's step would change."""
        whole = (path for key, path in self.groups.items() if key in self._seen)
        return self.read_of_schedule or next(whole, None)

    def line(self, path: str = "") -> Line:
        """The user's line that uses or changes what is at `path`, or else the function's first."""
        codes = [x for x in self.codes if origin_of(x.co_filename) is Origin.USER]
        first = Line(codes[0].co_filename, codes[0].co_firstlineno) if codes else user_line()
        return line_that_changes(codes, words_of(path.replace(" ", "."))) or first

    def note(self, expression: str, owner: Any, key: Any, path: str) -> None:
        """Note the value of an expression, and walk on from it."""
        self.queue.append((self.facts.add(expression, owner, key, path), path))

    def note_global(self, scope: dict[str, Any], name: str, *, walks_on: bool = True) -> None:
        if (id(scope), name) not in self._globals:
            self._globals.add((id(scope), name))
            expression = ITEM if name in scope and type(scope) is dict else ITEM_OR_MISSING
            (self.note if walks_on else self.facts.add)(expression, scope, name, name)

    def hear(self, text: str) -> None:
        """Take a string of the user's for the name of any attribute."""
        for role in "attribute", "word", "string":
            self.triggers.fire_words(role, {text, *words_of(text)})
        if text.replace(".", "_").isidentifier():  # or of a module, perhaps one that is yet to load
            self.triggers.on_first([MODULES], lambda: self.note_global(sys.modules, text))

    def search(self, value: Any) -> None:
        """Hear that some code takes attributes of this value by names that it computes."""
        if not is_a(value, (type, types.ModuleType, Tensor)):
            base = native_base(type(value))
            if not (known.holds_nothing(value, base) or issubclass(base, NEVER_CALLED)):
                self.triggers.fire(ANY_NAME)  # it may pass them on to another
        classes = (*(value.__mro__ if is_a(value, type) else ()), *type(value).__mro__)
        self.triggers.fire_words("all of", map(id, (value, *classes)))

    def drain(self) -> None:
        while self.queue and not self.is_stopped:
            value, path = self.queue.pop()
            if len(self.facts) > MOST_FACTS:
                self.queue.clear()
                what = f"the function can reach over {MOST_FACTS} values, such as `{path}`"
                self._refuse(Unreplayable(what, "pass what it needs as arguments"))
            elif type(value) is str:
                self.hear(value)
            elif type(value) is int:
                self.addresses.update([value] * (value >= _SMALLEST_ADDRESS))
            elif not (value is None or type(value) in VALUE_TYPES or id(value) in self._seen):
                self._seen[id(value)] = value
                self._visit(self, value, path)

    def give_up(self, what: str, remedy: str, path: str) -> None:
        self._refuse(Unreplayable(f"the function uses {what}", remedy, self.line(path)))

    def note_keys(self, members: Mapping[str, Any], path: str, *, at_once: bool) -> None:
        """A new attribute may hide another, or change what `hasattr` says."""
        if at_once:
            self.facts.add_keys(members, path)
        else:
            self.facts.add(LENGTH, members, None, path)
            self.triggers.on_first([PROBES], lambda: self.facts.add_keys(members, path))
