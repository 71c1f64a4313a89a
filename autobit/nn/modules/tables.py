"""The tables of a module's parameters, buffers and submodules.

Note [Members are plain attributes]
Each member is in one of three tables, and also in the instance dict, so that `self.weight` costs
what any attribute costs. A table copies every change to that dict, which keeps the two in step even
for code that writes `module._modules[name]` directly. A class with a `__getattr__` of its own
expects to be asked for its members, so they stay out of its instances' dicts.
"""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, Self

from autobit.core.loaded_weights import widened_for

__capture__ = "members"  # see Note [What a package reads]

TABLES = ("_parameters", "_buffers", "_modules")
# For each table, the hooks that hear of every member that any module registers.
registration_hooks: dict[str, OrderedDict[int, Callable[..., Any]]] = {
    table: OrderedDict() for table in TABLES
}


def mirror(module: Any, name: str, member: Any) -> None:
    """See Note [Members are plain attributes]."""
    cls = type(module)
    if hasattr(cls.__getattr__, "only_finds_members") and not hasattr(cls, name):
        vars(module)[name] = member
    elif name in vars(module) and vars(module)[name] is member:
        del vars(module)[name]


class Table(dict[str, Any]):
    """One kind of a module's members. See Note [Members are plain attributes]."""

    __slots__ = ("_owner",)

    def __new__(cls, owner: Any = (), members: Mapping[str, Any] | None = None) -> Any:
        """Code that maps over containers calls `type(table)(items)`, and gets a plain dict."""
        return dict(owner) if members is None else super().__new__(cls)

    def __init__(self, owner: object, members: Mapping[str, Any]) -> None:
        # Weak, so that a module's weights are freed with its last reference.
        self._owner = weakref.ref(owner)
        self.update(members)

    def _attributes(self) -> dict[str, Any]:
        owner = self._owner()
        return {} if owner is None else vars(owner)

    def __setitem__(self, name: str, member: Any) -> None:
        super().__setitem__(name, member)
        if (owner := self._owner()) is not None:
            mirror(owner, name, member)

    def __delitem__(self, name: str) -> None:
        member, attributes = super().pop(name), self._attributes()
        if attributes.get(name, self) is member:
            del attributes[name]

    # The methods of `dict` itself would go round the two above.
    def update(self, *args: Any, **kwargs: Any) -> None:
        for name, member in dict(*args, **kwargs).items():
            self[name] = member

    def __ior__(self, members: Any) -> Self:  # type: ignore[override,misc]
        self.update(members)
        return self

    def setdefault(self, name: str, default: Any = None) -> Any:
        if name not in self:
            self[name] = default
        return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        if name not in self:
            return super().pop(name, *default)
        member = self[name]
        del self[name]
        return member

    def popitem(self) -> tuple[str, Any]:
        name, member = super().popitem()
        self._attributes().pop(name, None)
        return name, member

    def clear(self) -> None:
        while self:
            self.popitem()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def table_of(module: object, name: str) -> str | None:
    attributes = vars(module)
    for table in TABLES:
        if name in attributes.get(table, ()):
            return table
    return None


def check_member(
    module: object, table: str, name: str, member: Any, kind: tuple[type, str]
) -> None:
    owner = type(module).__name__
    if table not in vars(module):
        raise AttributeError(
            f"{owner}: cannot assign {name!r} before Module.__init__() has run; "
            "call super().__init__() first"
        )
    if not isinstance(name, str):
        raise TypeError(f"{owner}: a member's name is {name!r}; pass a string")
    if not name or "." in name:
        raise KeyError(f"{owner}: {name!r} cannot name a member; pass a name without a dot")
    if member is not None and not isinstance(member, kind[0]):
        raise TypeError(
            f"{owner}: cannot assign {type(member).__name__} to {name!r}; pass {kind[1]}, or None"
        )


def offered(module: object, table: str, name: str, member: Any) -> Any:
    """The member, or what the registration hooks put in its place."""
    if member is not None or table != "_parameters":
        for hook in list(registration_hooks[table].values()):
            changed = hook(module, name, member)
            member = member if changed is None else changed
    return member


def enter(module: object, table: str, name: str, member: Any) -> None:
    members = vars(module)[table]
    if name in members and (wide := widened_for(members[name], member)) is not member:
        # In place, since it may be tied, or in an optimizer.
        member.data = wide
    members[name] = member
    # Code that copies a module's `__dict__` leaves it with tables that are not its own.
    mirror(module, name, member)
