"""Values that arrive later."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

__all__ = ["Future", "collect_all", "wait_all"]

Value = TypeVar("Value")


class Future(Generic[Value]):
    """A result or an error, which is set once, by any thread."""

    def __init__(self, *, devices: Iterable[object] | None = None) -> None:
        if devices:
            raise ValueError(f"Future: autobit has no accelerators {devices}; leave out devices")
        self._future: concurrent.futures.Future[Value] = concurrent.futures.Future()

    def done(self) -> bool:
        """Whether it has been set."""
        return self._future.done()

    def wait(self) -> Value:
        """Wait until it is set, and return the result or raise the error."""
        return self._future.result()

    def value(self) -> Value:
        """The result of a future that is done."""
        if not self.done():
            raise RuntimeError("value: the future has not been set yet; use wait()")
        return self.wait()

    def _set(self, setter: Callable[[Any], None], outcome: object) -> None:
        try:
            setter(outcome)
        except concurrent.futures.InvalidStateError:
            raise RuntimeError("Future: it has already been set; make a new one") from None

    def set_result(self, result: Value) -> None:
        """Set the result, and run the callbacks."""
        self._set(self._future.set_result, result)

    def set_exception(self, result: BaseException) -> None:
        """Set an error for `wait` to raise, and run the callbacks."""
        if not isinstance(result, BaseException):
            raise TypeError(f"set_exception: got {result!r}; pass an exception")
        self._set(self._future.set_exception, result)

    def add_done_callback(self, callback: Callable[[Future[Value]], object]) -> None:
        """Call `callback(future)` once it is set. An error in that is only logged."""
        self._future.add_done_callback(lambda _: callback(self))

    def then(self, callback: Callable[[Future[Value]], Any]) -> Future[Any]:
        """The future of `callback(future)`, which is called once this one is set."""
        following: Future[Any] = Future()

        def follow(_: object) -> None:
            try:
                result = callback(self)
            except Exception as error:
                failure = RuntimeError(f"then: the callback raised {type(error).__name__}: {error}")
                failure.__cause__ = error
                following.set_exception(failure)
            else:
                following.set_result(result)

        self.add_done_callback(follow)
        return following


def collect_all(futures: Iterable[Future[Any]]) -> Future[list[Future[Any]]]:
    """A future of the list of these, which is set once all are. It has the first one's error."""
    listed = list(futures)
    collected: Future[list[Future[Any]]] = Future()
    # One number is left for this call itself, so that an empty list ends too.
    countdown = iter(range(len(listed), -1, -1))

    def count(_: object) -> None:
        if next(countdown):
            return
        errors = [error for x in listed if (error := x._future.exception()) is not None]
        if errors:
            collected.set_exception(errors[0])
        else:
            collected.set_result(listed)

    for future in listed:
        future.add_done_callback(count)
    count(None)
    return collected


def wait_all(futures: Iterable[Future[Any]]) -> list[Any]:
    """Wait for all of them, and return their results."""
    return [future.wait() for future in collect_all(futures).wait()]


def fork(func: Callable[..., Value], /, *args: Any, **kwargs: Any) -> Future[Value]:
    """Call the function now, and return a future that has its result."""
    future: Future[Value] = Future()
    future.set_result(func(*args, **kwargs))
    return future


def wait(future: Future[Value]) -> Value:
    """The result of a future."""
    return future.wait()
