"""How all compiled functions of the process treat their calls."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from autobit.core import deferring
from autobit.core.events import announce

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# The last two describe the default here, since a capture runs the function eagerly.
_STANCES = (
    "default",
    "force_eager",
    "eager_on_recompile",
    "fail_on_recompile",
    "eager_then_compile",
    "aot_eager_then_compile",
)


class Stance:
    name = "default"
    forces_eager = False


def _take(name: str) -> None:
    announce("unrepeatable", "sets the compiler's stance", "set it outside")
    Stance.name, Stance.forces_eager = name, name == "force_eager"
    deferring.veto("the stance force_eager", Stance.forces_eager)


class set_stance:
    """Change how compiled functions run in all threads: from now on, in a block, or as a decorator.

    Under "force_eager" nothing is replayed or deferred. Under "eager_on_recompile" a call that no
    variant fits is not captured, and under "fail_on_recompile" it raises. "eager_then_compile" and
    "aot_eager_then_compile" are "default", whose first call is eager. The keywords never change a
    result: guards are always checked, and there is one backend.
    """

    def __init__(
        self,
        stance: str = "default",
        *,
        skip_guard_eval_unsafe: bool = False,
        force_backend: Any = None,
    ) -> None:
        if stance not in _STANCES:
            raise RuntimeError(f"set_stance: got {stance!r}; pass one of {', '.join(_STANCES)}")
        if force_backend is not None and stance != "default":
            raise RuntimeError(
                f"set_stance: got force_backend with {stance!r}; pass it only with 'default'"
            )
        self._stance, self._before = stance, Stance.name
        _take(stance)

    def __enter__(self) -> None:
        _take(self._stance)

    def __exit__(self, *exception: object) -> None:
        _take(self._before)

    def __call__(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        _take(self._before)

        @functools.wraps(function)
        def with_stance(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            with set_stance(self._stance):
                return function(*args, **kwargs)

        return with_stance
