"""The handle that registering a hook returns."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any


def _entered_later(*args: Any) -> None:
    """In place of a hook that the caller will put in the table itself."""


def check_hook(hook: object) -> None:
    if not callable(hook):
        raise TypeError(f"the hook is {hook!r}; pass a function")


class RemovableHandle:
    """Enters a hook in a table, until `remove` is called or its `with` block ends.

    Without `hook`, it is for the caller to enter one under `id`. `remove` also takes that key out
    of `extra_dict`, which is a dict or a list of them.
    """

    _ids = itertools.count()
    _others: tuple[dict[int, Any], ...] = ()

    def __init__(
        self,
        hooks_dict: dict[int, Any],
        hook: Callable[..., Any] = _entered_later,
        *,
        extra_dict: dict[int, Any] | list[dict[int, Any]] | None = None,
    ) -> None:
        check_hook(hook)
        self._hooks, self.id = hooks_dict, next(self._ids)
        while self.id in hooks_dict:  # a table that was unpickled has the ids of another process
            self.id = next(self._ids)
        if hook is not _entered_later:
            hooks_dict[self.id] = hook
        if extra_dict is not None:
            self._others = (extra_dict,) if isinstance(extra_dict, dict) else tuple(extra_dict)

    def hooks_dict_ref(self) -> dict[int, Any]:
        """The table."""
        return self._hooks

    def remove(self) -> None:
        """Take the hook out."""
        for table in self._hooks, *self._others:
            table.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
