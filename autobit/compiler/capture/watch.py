"""A profile hook that reports each piece of code before it runs, and each impure call."""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import Any

from autobit.compiler.capture.backward import TapeBorder
from autobit.compiler.capture.origins import Origin, Unreplayable, origin_of, user_line
from autobit.compiler.capture.owners import Owners
from autobit.compiler.capture.snapshot import Snapshot
from autobit.ops.generator import Generator
from autobit.tape import engine
from autobit.tape.nodes import set_grad

# Functions written in C are opaque. Those of these modules depend on their arguments alone.
_PURE_MODULES = {
    "_abc", "_bisect", "_collections", "_contextvars", "_functools", "_heapq", "_operator", "_sre",
    "_struct", "_thread", "_warnings", "_weakref", "array", "builtins", "cmath", "collections",
    "functools", "itertools", "math", "numpy", "re", "sys", "types", "typing",
}  # fmt: skip
_IMPURE_NAMES = {
    "breakpoint", "eval", "exec", "fromfile", "globals", "input", "open", "print", "seed",
    "start_joinable_thread", "start_new_thread", "tofile",
}  # fmt: skip
_RESEEDS = {
    Generator.__init__.__code__,
    Generator.initial_seed.__code__,
    Generator.manual_seed.__code__,
    Generator.__setstate__.__code__,
    Generator.__getstate__.__code__,
}
# What these say of a tensor may differ between calls that are otherwise alike.
_UNGUARDED_QUERIES = {"_version", "data_ptr", "storage_offset", "untyped_storage"}
_WATCHED_NAMES = {"accumulate", "gradients", *_UNGUARDED_QUERIES, *(x.co_name for x in _RESEEDS)}


def _is_pure(function: Any) -> bool:
    owner = function.__self__
    module = function.__module__
    if module is None and owner is not None:
        # A method belongs to the class that defines it, which may be a base of its object's.
        bases = (owner if isinstance(owner, type) else type(owner)).__mro__
        defining = (base for base in bases if function.__name__ in vars(base))
        module = next(defining, type).__module__
    top = (module or "builtins").partition(".")[0]
    return top in _PURE_MODULES and function.__name__ not in _IMPURE_NAMES


class Watch:
    """The hook. With `forbids_effects` it also refuses to let a `.grad` be filled."""

    def __init__(
        self,
        snapshot: Snapshot,
        owners: Owners,
        border: TapeBorder,
        refuse: Callable[[Unreplayable], None],
    ) -> None:
        self._snapshot, self._owners, self._border, self._refuse = snapshot, owners, border, refuse
        self._importing: FrameType | None = None
        self.forbids_effects = False

    def __call__(self, frame: FrameType, event: str, argument: Any) -> None:
        if self._importing is not None:
            if event == "return" and frame is self._importing:
                self._importing = None
        elif event == "call":
            code = frame.f_code
            origin = origin_of(code.co_filename)
            if origin is Origin.ENGINE:
                if code is set_grad.__code__:
                    self._owners.note_grad(**frame.f_locals)
                elif code.co_name in _WATCHED_NAMES:
                    self._check_engine_call(frame)
            elif code.co_filename.startswith("<frozen importlib"):
                self._importing = frame
                return
            if origin is Origin.USER or code not in self._snapshot.codes:
                self._snapshot.enter(code, frame.f_globals)
        elif event == "c_call" and self._is_on_behalf_of_user(frame) and not _is_pure(argument):
            what = f"the function calls `{argument.__qualname__}`, which a replay would leave out"
            remedy = "move that outside, and pass in what it returns as a tensor"
            self._refuse(Unreplayable(what, remedy, user_line(frame)))

    def _check_engine_call(self, frame: FrameType) -> None:
        code = frame.f_code
        if code is engine.gradients.__code__ and not self.forbids_effects:
            if refusal := self._border.check_pass(node for node, _ in frame.f_locals["seeds"]):
                self._refuse(refusal)
        elif code is engine.accumulate.__code__ and self.forbids_effects:
            what = "the backward pass starts another one, which fills a .grad"
            self._refuse(Unreplayable(what, "call backward inside the compiled function"))
        elif code in _RESEEDS:
            what = "the function makes a random generator, or sets or reads the state of one"
            self._refuse(Unreplayable(what, "seed it outside"))
        elif code.co_name in _UNGUARDED_QUERIES and self._is_on_behalf_of_user(
            frame.f_back or frame
        ):
            what = f"the function asks for a tensor's `{code.co_name}`"
            self._refuse(Unreplayable(what, "do that outside"))

    @staticmethod
    def _is_on_behalf_of_user(frame: FrameType) -> bool:
        while frame.f_back and origin_of(frame.f_code.co_filename) is Origin.STANDARD:
            frame = frame.f_back
        return origin_of(frame.f_code.co_filename) is Origin.USER
