"""The two kinds of data pipe, and how a step becomes a method of theirs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, TypeVar

from autobit.utils.data.dataset import Dataset, IterableDataset

__all__ = ["DataChunk", "IterDataPipe", "MapDataPipe", "functional_datapipe"]

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class DataChunk(list[T]):
    """A batch of a pipe's items."""

    def __init__(self, items: Iterable[T]) -> None:
        super().__init__(items)
        self.items = items

    def raw_iterator(self) -> Iterator[T]:
        """The items that it was made from."""
        return iter(self.items)


class _Chainable:
    functions: ClassVar[dict[str, Callable[..., Any]]]

    def __getattr__(self, name: str) -> Any:
        if name not in self.functions:
            raise AttributeError(f"{type(self).__name__} has no attribute or step {name!r}")
        return functools.partial(self.functions[name], self)

    @classmethod
    def register_function(cls, function_name: str, function: Callable[..., Any]) -> None:
        """Make a function of a pipe a method of all pipes of this kind."""
        cls.functions[function_name] = function

    @classmethod
    def register_datapipe_as_function(
        cls, function_name: str, cls_to_register: type, enable_df_api_tracing: bool = False
    ) -> None:
        """Likewise for a class of pipe, under a name that is still free."""
        if enable_df_api_tracing:
            raise NotImplementedError(
                "functional_datapipe: data frames are not traced; leave it off"
            )
        if function_name in cls.functions:
            raise ValueError(f"functional_datapipe: {function_name!r} is taken; pick another name")
        cls.register_function(function_name, cls_to_register)


class IterDataPipe(_Chainable, IterableDataset[T_co]):
    """A stream whose methods, such as `map` and `batch`, each put a step behind it."""

    functions: ClassVar[dict[str, Callable[..., Any]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if start := vars(cls).get("__iter__"):

            @functools.wraps(start)
            def reset_and_start(self: IterDataPipe[Any]) -> Any:
                self.reset()
                return start(self)

            cls.__iter__ = reset_and_start  # type: ignore[method-assign, assignment]

    def reset(self) -> None:
        """Called before each pass, for a subclass that keeps state."""


class MapDataPipe(_Chainable, Dataset[T_co]):
    """A dataset with indices whose methods each put a step behind it."""

    functions: ClassVar[dict[str, Callable[..., Any]]] = {}


def functional_datapipe(name: str, enable_df_api_tracing: bool = False) -> Callable[[T], T]:
    """A class decorator: `pipe.name(...)` then makes that class from `pipe` and the arguments."""

    def register(cls: Any) -> Any:
        if not (isinstance(cls, type) and issubclass(cls, (IterDataPipe, MapDataPipe))):
            raise TypeError(f"functional_datapipe: got {cls!r}; decorate a class of data pipe")
        cls.register_datapipe_as_function(name, cls, enable_df_api_tracing)
        return cls

    return register
