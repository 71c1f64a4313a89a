"""The helpers that third-party layers import from this path."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any


def _ntuple(n: int, name: str = "parse") -> Callable[[Any], tuple[Any, ...]]:
    """A function that repeats one value `n` times, and makes a tuple of several."""
    return lambda x: tuple(x) if isinstance(x, Iterable) else (x,) * n


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))


def _reverse_repeat_tuple(t: tuple[int, ...], n: int) -> tuple[int, ...]:
    """A convolution's padding in the order that `pad` takes."""
    return tuple(x for x in t[::-1] for _ in range(n))


def _list_with_default(out_size: int | Sequence[int | None], defaults: Sequence[int]) -> Any:
    """An adaptive pooling's output size, with the input's where it is None."""
    if isinstance(out_size, int):
        return out_size
    if len(defaults) <= len(out_size):
        raise ValueError(
            f"the input has shape {list(defaults)}; pass at least {len(out_size) + 1} dimensions"
        )
    last = defaults[len(defaults) - len(out_size) :]
    return [default if size is None else size for size, default in zip(out_size, last)]


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Strip a prefix, such as the `module.` of `DataParallel`, from the keys that have it."""
    entries = [(key.removeprefix(prefix), value) for key, value in state_dict.items()]
    state_dict.clear()
    state_dict.update(entries)
    if hasattr(state_dict, "_metadata"):
        vars(state_dict)["_metadata"] = {
            f"{path}.".removeprefix(prefix)[:-1]: x for path, x in state_dict._metadata.items()
        }
