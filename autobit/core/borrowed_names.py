"""The names that our modules, classes and functions go by while autobit stands in for PyTorch."""

from __future__ import annotations

import sys
from typing import Any


class Borrowed(str):
    """PyTorch's name for a module of ours. A pickle holds both, and so opens without `torch`."""

    own: str

    def __new__(cls, name: str, own: str = "") -> Borrowed:
        self = super().__new__(cls, name)
        self.own = own or name
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _name_here, (str(self), self.own)


def _name_here(borrowed: str, own: str) -> str:
    """Pickles call this, so it stays where it is."""
    return borrowed if sys.modules.get("torch") is sys.modules["autobit"] else own


def home_of(obj: object) -> str:
    """The `__module__` that a class or function was given, whatever it goes by now."""
    name = getattr(obj, "__module__", "")
    return name.own if isinstance(name, Borrowed) else str(name)
