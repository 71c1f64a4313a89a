"""Functions that exist so that a script can name them, and that say why they cannot be called."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn


def refusing(
    name: str, reason: str, error: type[Exception] = RuntimeError
) -> Callable[..., NoReturn]:
    """A function that raises, whatever its arguments."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise error(f"{name}: {reason}")

    refuse.__name__ = refuse.__qualname__ = name.rpartition(".")[2]
    refuse.__doc__ = f"Raises {error.__name__}: {reason}."
    return refuse
