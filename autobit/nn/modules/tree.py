"""How a module holds its parameters, buffers and submodules, and the walks over them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from autobit.nn.modules.tables import TABLES, Table, check_member, enter, mirror, offered, table_of
from autobit.nn.parameter import Buffer, Parameter
from autobit.tensor import Tensor

if TYPE_CHECKING:
    from autobit.nn.modules.module import Module

__capture__ = "members"  # see Note [What a package reads]


def joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _held(module: ModuleTree, table: str, name: str) -> Any:
    # The tables are spelled out, so that a capture guards what they hold.
    if table == "_parameters":
        return module._parameters[name]
    return (module._buffers if table == "_buffers" else module._modules)[name]


def _vacate(module: ModuleTree, name: str, table: str) -> None:
    """Let a member take the name of an attribute of another kind."""
    held_in = table_of(module, name)
    if table in vars(module) and held_in != table and (held_in or name in vars(module)):
        ModuleTree.__delattr__(module, name)


def _register(module: ModuleTree, table: str, name: str, member: Any, hides: bool = False) -> None:
    """Enter a member. With `hides`, it may stand behind a method of its name."""
    check_member(module, table, name, member, _KINDS[table])
    if not hides and name not in vars(module)[table] and hasattr(module, name):
        raise KeyError(
            f"{type(module).__name__}: attribute {name!r} already exists; choose another name"
        )
    enter(module, table, name, offered(module, table, name, member))


def register_member(module: ModuleTree, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _find(root: ModuleTree, table: str, target: str) -> Any:
    """The member at a dotted path. A property or a wrapper may lead to it."""
    path, _, name = target.rpartition(".")
    owner = root.get_submodule(path)
    members = getattr(owner, table)
    member = members[name] if name in members else getattr(owner, name, None)
    if not (name in members if table == "_buffers" else isinstance(member, _KINDS[table][0])):
        raise AttributeError(
            f"{type(owner).__name__} has no {table[1:-1]} {name!r}, which {target!r} asks "
            f"for; it has {list(members)}"
        )
    return member


class ModuleTree:
    """The part of `Module` that registers and finds members."""

    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]

    def __init__(self) -> None:
        # A subclass's `__setattr__` may count on a module that is whole.
        for table in TABLES:
            ModuleTree.__setattr__(self, table, {})
        vars(self)["_non_persistent_buffers_set"] = set()

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        for table in TABLES:
            state[table] = dict(state[table])
        state["_non_persistent_buffers_set"] = set(self._non_persistent_buffers_set)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(self).update({table: Table(self, state[table]) for table in TABLES})

    def __getattr__(self, name: str) -> Any:
        # Only a failed lookup gets here, or a subclass that calls it through `super()`.
        if table := table_of(self, name):
            return _held(self, table, name)
        return object.__getattribute__(self, name)

    __getattr__.only_finds_members = True  # type: ignore[attr-defined]

    def __setattr__(self, name: str, value: Any) -> None:
        # The test for a parameter or a buffer runs Python code, which other values are spared.
        table, is_tensor = table_of(self, name), isinstance(value, Tensor)
        if name in TABLES:
            members = dict(value)
            for old in vars(self).get(name, ()):
                vars(self).pop(old, None)
            vars(self)[name] = Table(self, members)
        elif (is_tensor and isinstance(value, Parameter)) or table == "_parameters":
            _vacate(self, name, "_parameters")
            self.register_parameter(name, value)
        elif isinstance(value, ModuleTree) or table == "_modules":
            _vacate(self, name, "_modules")
            _register(self, "_modules", name, value, hides=True)
        elif (is_tensor and isinstance(value, Buffer)) or table == "_buffers":
            _vacate(self, name, "_buffers")
            is_left_out = name in vars(self).get("_non_persistent_buffers_set", ())
            if value.persistent if isinstance(value, Buffer) else not is_left_out:
                self.register_buffer(name, value)  # an override may not know of persistence
            else:
                self.register_buffer(name, value, False)
        else:
            super().__setattr__(name, value)
            if name == "__class__":
                for members in filter(None, map(vars(self).get, TABLES)):
                    for key, member in members.items():
                        mirror(self, key, member)

    def __delattr__(self, name: str) -> None:
        if table := table_of(self, name):
            del vars(self)[table][name]
            vars(self).pop(name, None)
            self._non_persistent_buffers_set.discard(name)
        else:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        members = (name for table in TABLES for name in vars(self).get(table, ()))
        return sorted(name for name in {*super().__dir__(), *members} if not name[0].isdigit())

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None keeps the name for one that is absent."""
        _register(self, "_parameters", name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add state that is not trained. It is in `state_dict` if it is `persistent`."""
        _register(self, "_buffers", name, tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a submodule."""
        _register(self, "_modules", name, module)

    def register_module(self, name: str, module: Module | None) -> None:
        """Add a submodule."""
        self.add_module(name, module)

    def get_submodule(self: Any, target: str) -> Module:
        """The submodule at a dotted path. The empty path names this module."""
        return _find(self, "_modules", target) if target else self

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        return _find(self, "_parameters", target)

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        return _find(self, "_buffers", target)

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
        self,
        get_members_fn: Callable[[Any], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        owners = (
            self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
            if recurse
            else [(prefix, self)]
        )
        seen = {}
        for path, owner in owners:
            for name, member in get_members_fn(owner):
                if member is not None and id(member) not in seen:
                    if remove_duplicate:
                        seen[id(member)] = member
                    yield joined(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, each with its dotted path. A shared one comes once."""
        return self._named_members(
            lambda x: x._parameters.items(), prefix, recurse, remove_duplicate
        )

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, each with its dotted path. A shared one comes once."""
        return self._named_members(lambda x: x._buffers.items(), prefix, recurse, remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct submodules, each with its name. A shared one comes once."""
        return self._named_members(lambda x: x._modules.items(), recurse=False)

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
