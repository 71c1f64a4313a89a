"""Weak references that compare by identity, since `==` on tensors compares elements."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

__all__ = ["TensorWeakRef", "WeakIdKeyDictionary", "WeakIdRef", "WeakTensorKeyDictionary"]


class WeakIdRef(weakref.ref[Any]):
    """A weak reference that equals any other to the same object."""

    __slots__ = ("_id",)

    def __init__(self, key: object, callback: Callable[[Any], object] | None = None) -> None:
        self._id = id(key)

    def __hash__(self) -> int:
        return self._id

    def __eq__(self, other: object) -> bool:
        is_live = isinstance(other, WeakIdRef) and self() is not None
        return self is other or (is_live and self() is other())  # type: ignore[operator]

    def __ne__(self, other: object) -> bool:
        return not self == other


class WeakIdKeyDictionary(MutableMapping[Any, Any]):
    """A dict that tells its keys apart by identity, and drops an entry when its key is freed."""

    def __init__(self, dict: Mapping[Any, Any] | None = None) -> None:
        self.data: Any = {}
        self.update(dict or {})

    def __setitem__(self, key: object, value: object) -> None:
        own = weakref.ref(self)
        self.data[WeakIdRef(key, lambda dead: getattr(own(), "data", {}).pop(dead, None))] = value

    def __getitem__(self, key: object) -> Any:
        return self.data[WeakIdRef(key)]

    def __delitem__(self, key: object) -> None:
        del self.data[WeakIdRef(key)]

    def __iter__(self) -> Iterator[Any]:
        return (key for reference in list(self.data) if (key := reference()) is not None)

    def __len__(self) -> int:
        return len(self.data)


TensorWeakRef, WeakTensorKeyDictionary = WeakIdRef, WeakIdKeyDictionary
