"""Modules that hold parameters, in order or by name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Self

from autobit.nn.modules.container import pairs_of, position_in
from autobit.nn.modules.module import Module
from autobit.nn.parameter import Parameter
from autobit.tensor import Tensor

__all__ = ["ParameterDict", "ParameterList"]


class _Entries(Module):
    """Holds any values as attributes, in order. A plain tensor becomes a `Parameter`."""

    def __init__(self) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}

    def _store(self, key: str, value: Any) -> None:
        if isinstance(value, Tensor) and not isinstance(value, Parameter):
            value = Parameter(value)
        if key not in self._keys and hasattr(self, key):
            raise KeyError(f"{self._get_name()}: {key!r} names an attribute; choose another key")
        setattr(self, key, value)
        self._keys[key] = None

    def __len__(self) -> int:
        return len(self._keys)

    def extra_repr(self) -> str:
        return "\n".join(f"({key}): {_summary(getattr(self, key))}" for key in self._keys)


def _summary(value: object) -> str:
    if isinstance(value, Tensor):
        size = "x".join(map(str, value.shape))
        return f"Parameter containing: [{value.dtype} of size {size}]"
    return f"Object of type: {type(value).__name__}"


class ParameterList(_Entries):
    """A list whose tensors are registered as parameters."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        if values is not None:
            self.extend(values)

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, key) for key in self._keys)

    def __getitem__(self, idx: int | slice) -> Any:
        if isinstance(idx, slice):
            return type(self)(list(self)[idx])
        return getattr(self, str(position_in(self, idx)))

    def __setitem__(self, idx: int, param: Any) -> None:
        self._store(str(position_in(self, idx)), param)

    def __iadd__(self, values: Iterable[Any]) -> Self:
        return self.extend(values)

    def append(self, value: Any) -> Self:
        """Add a value at the end."""
        self._store(str(len(self)), value)
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        """Add values at the end."""
        if isinstance(values, Tensor):
            raise TypeError("ParameterList: got one tensor; pass a list of them")
        for value in list(values):
            self.append(value)
        return self


class ParameterDict(_Entries):
    """A dict whose tensors are registered as parameters."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        if parameters is not None:
            self.update(parameters)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._keys)

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def __getitem__(self, key: str) -> Any:
        if key not in self._keys:
            raise KeyError(f"ParameterDict: no key {key!r}; it has {list(self)}")
        return getattr(self, key)

    def __setitem__(self, key: str, value: Any) -> None:
        self._store(key, value)

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def __or__(self, other: Any) -> ParameterDict:
        return self.copy().__ior__(other)

    def __ror__(self, other: Any) -> ParameterDict:
        return ParameterDict(other).__ior__(self)

    def __ior__(self, other: Any) -> Self:
        self.update(other)
        return self

    def keys(self) -> Iterable[str]:
        """The names."""
        return self._keys.keys()

    def values(self) -> Iterable[Any]:
        """The values."""
        return [self[key] for key in self]

    def items(self) -> Iterable[tuple[str, Any]]:
        """The names with their values."""
        return [(key, self[key]) for key in self]

    def get(self, key: str, default: Any = None) -> Any:
        """The value of `key`, or `default` if there is none."""
        return getattr(self, key) if key in self else default

    def setdefault(self, key: str, default: Any = None) -> Any:
        """The value of `key`, which is first set to `default` if there is none."""
        if key not in self:
            self[key] = default
        return self[key]

    def update(self, parameters: Any) -> None:
        """Add or replace values. As in PyTorch, those of a plain `dict` go in sorted by key."""
        pairs = pairs_of("ParameterDict.update", parameters)
        if type(parameters) is dict:
            pairs.sort(key=lambda pair: pair[0])
        for key, value in pairs:
            self[key] = value

    def fromkeys(self, keys: Iterable[str], default: Any = None) -> ParameterDict:
        """Another dict, with `default` under each of these keys."""
        return ParameterDict((key, default) for key in keys)

    def copy(self) -> ParameterDict:
        """Another dict of the same parameters."""
        return ParameterDict(self)

    def pop(self, key: str) -> Any:
        """Remove and return a value."""
        value = self[key]
        del self[key]
        return value

    def popitem(self) -> tuple[str, Any]:
        """Remove and return the last name and value."""
        key, _ = self._keys.copy().popitem()
        return key, self.pop(key)

    def clear(self) -> None:
        """Remove every value."""
        for key in list(self):
            del self[key]
