"""How a module holds its parameters, buffers and submodules, and the walks over them.

Note [Members are plain attributes]
Each member is in one of three tables, and also in the instance dict, so that `self.weight` costs
what any attribute costs. A table copies every change to that dict, which keeps the two in step even
for code that writes `module._modules[name]` directly.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from autobit.core.loaded_weights import widened_for
from autobit.nn.parameter import Buffer, Parameter
from autobit.tensor import Tensor

if TYPE_CHECKING:
    from autobit.nn.modules.module import Module

__capture__ = "members"  # see Note [What a package reads]
_TABLES = ("_parameters", "_buffers", "_modules")


class Table(dict[str, Any]):
    """One kind of a module's members. See Note [Members are plain attributes]."""

    __slots__ = ("_owner",)

    def __init__(self, owner: ModuleTree, members: Mapping[str, Any]) -> None:
        # Weak, so that a module's weights are freed with its last reference.
        self._owner = weakref.ref(owner)
        self.update(members)

    def _attributes(self) -> dict[str, Any]:
        owner = self._owner()
        return {} if owner is None else vars(owner)

    def __setitem__(self, name: str, member: Any) -> None:
        super().__setitem__(name, member)
        if not hasattr(type(self._owner()), name):
            self._attributes()[name] = member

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


def joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class ModuleTree:
    """The part of `Module` that registers and finds members."""

    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]

    def __init__(self) -> None:
        for table in _TABLES:
            setattr(self, table, {})
        self._non_persistent_buffers_set = set()

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        for table in _TABLES:
            state[table] = dict(state[table])
        state["_non_persistent_buffers_set"] = set(self._non_persistent_buffers_set)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(self).update({table: Table(self, state[table]) for table in _TABLES})

    def __getattr__(self, name: str) -> Any:
        # Only a failed lookup gets here, or a wrapper that calls it through `super()`.
        if table := self._table_of(name):
            return vars(self)[table][name]
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        table = self._table_of(name)
        if name in _TABLES:
            members = dict(value)
            for old in vars(self).get(name, ()):
                vars(self).pop(old, None)
            vars(self)[name] = Table(self, members)
        elif isinstance(value, Parameter) or table == "_parameters":
            self._register("_parameters", name, value, replaces=True)
        elif isinstance(value, ModuleTree) or table == "_modules":
            self._register("_modules", name, value, replaces=True)
        elif isinstance(value, Buffer):
            self._register("_buffers", name, value, replaces=True)
            self._set_persistence(name, value.persistent)
        elif table == "_buffers":
            self._register("_buffers", name, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if table := self._table_of(name):
            del vars(self)[table][name]
            vars(self).pop(name, None)
            self._non_persistent_buffers_set.discard(name)
        else:
            super().__delattr__(name)

    def _table_of(self, name: str) -> str | None:
        attributes = vars(self)
        for table in _TABLES:
            if name in attributes.get(table, ()):
                return table
        return None

    def _register(self, table: str, name: str, member: Any, *, replaces: bool = False) -> None:
        """Enter a member. With `replaces`, it may take the name of an attribute of another kind."""
        owner, attributes = type(self).__name__, vars(self)
        if table not in attributes:
            raise AttributeError(
                f"{owner}: cannot assign {name!r} before Module.__init__() has run; "
                "call super().__init__() first"
            )
        if not isinstance(name, str):
            raise TypeError(f"{owner}: a member's name is {name!r}; pass a string")
        if not name or "." in name:
            raise KeyError(f"{owner}: {name!r} cannot name a member; pass a name without a dot")
        kind, label = _KINDS[table]
        if member is not None and not isinstance(member, kind):
            raise TypeError(
                f"{owner}: cannot assign {type(member).__name__} to {name!r}; pass {label}, or None"
            )
        if name not in attributes[table]:
            if replaces and name in attributes:
                ModuleTree.__delattr__(self, name)
            # As in PyTorch, an assigned submodule may hide behind a method of its name.
            if not (replaces and table == "_modules") and hasattr(self, name):
                raise KeyError(f"{owner}: attribute {name!r} already exists; choose another name")
        elif (wide := widened_for(attributes[table][name], member)) is not member:
            # In place, since it may be tied, or in an optimizer.
            member.data = wide  # type: ignore[attr-defined]
        attributes[table][name] = member
        if not hasattr(type(self), name):
            # Code that copies a module's `__dict__` leaves it with tables that are not its own.
            attributes[name] = member

    def _set_persistence(self, name: str, persistent: bool) -> None:
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None keeps the name for one that is absent."""
        self._register("_parameters", name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add state that is not trained. It is in `state_dict` if it is `persistent`."""
        self._register("_buffers", name, tensor)
        self._set_persistence(name, persistent)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a submodule."""
        self._register("_modules", name, module)

    register_module = add_module

    def _find(self, table: str, target: str) -> Any:
        """The member at a dotted path."""
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        member = vars(owner)[table].get(name)
        if member is None:
            raise AttributeError(
                f"{type(owner).__name__} has no {table[1:-1]} {name!r}, which {target!r} asks "
                f"for; it has {list(vars(owner)[table])}"
            )
        return member

    def get_submodule(self: Any, target: str) -> Module:
        """The submodule at a dotted path. The empty path names this module."""
        return self._find("_modules", target) if target else self

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        return self._find("_parameters", target)

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        return self._find("_buffers", target)

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put a module at a dotted path. With `strict`, one must be there already."""
        if not target or not isinstance(module, ModuleTree):
            raise ValueError(
                f"set_submodule: got {target!r} and {type(module).__name__}; "
                "pass a path that is not empty, and a Module"
            )
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        if strict or getattr(owner, name, None) is not None:
            self.get_submodule(target)
        setattr(owner, name, module)

    def named_modules(
        self: Any, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, each with its dotted path. Those in `memo` are left out."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, joined(prefix, name), remove_duplicate)

    def _named_members(
        self, table: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        seen = {}
        for path, owner in owners:
            for name, member in vars(owner)[table].items():
                if member is not None and id(member) not in seen:
                    if remove_duplicate:
                        seen[id(member)] = member
                    yield joined(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, each with its dotted path. A shared one comes once."""
        return self._named_members("_parameters", prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, each with its dotted path. A shared one comes once."""
        return self._named_members("_buffers", prefix, recurse, remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct submodules, each with its name. A shared one comes once."""
        return self._named_members("_modules", "", False, True)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module and all below it."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, as an optimizer takes them."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def children(self) -> Iterator[Module]:
        """The direct submodules."""
        return (child for _, child in self.named_children())


_KINDS: dict[str, tuple[type, str]] = {
    "_parameters": (Parameter, "an nn.Parameter"),
    "_buffers": (Tensor, "a tensor"),
    "_modules": (ModuleTree, "an nn.Module"),
}
