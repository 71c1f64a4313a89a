"""Source for what may follow from the sizes of a trace, which the function holds as `s`."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

from autobit.core.layout import Layout
from autobit.core.source import Source
from autobit.core.symbols import evaluator, is_symbolic, text_of

_MOST_KEPT = 4096


class _BySizes(dict[Any, Any]):
    """What a function makes of a layout, under the sizes that the layout uses."""

    def __init__(self, model: tuple[Any, int, Any, str], make: Callable[[Layout], Any]) -> None:
        self._model, self._make = model, make
        self._used = sorted({*map(int, re.findall(r"s\[(\d+)\]", model[-1]))})
        self.key = ", ".join([f"s[{n}]" for n in self._used])

    def __missing__(self, key: Any) -> Any:
        if len(self) >= _MOST_KEPT:
            self.clear()
        dtype, bits, device, text = self._model
        sizes: Any = dict(zip(self._used, key if type(key) is tuple else (key,)))
        shape, strides = map(tuple, evaluator(text)(sizes))
        found = self[key] = self._make(Layout(dtype, shape, strides, bits, device))
        return found


_tables = functools.lru_cache(maxsize=1024)(_BySizes)


def _itself(layout: Layout) -> Layout:
    return layout


def sized(source: Source, x: Any, make: Callable[[Layout], Any] = _itself) -> str:
    """For a number; or for a layout, or what `make` gives for it."""
    if type(x) is not Layout:
        return f"({x.text})" if is_symbolic(x) else source.name(x)
    if not x.is_symbolic:
        return source.name(make(x))
    lists = [f"[{','.join(map(text_of, numbers))}]" for numbers in (x.shape, x.strides)]
    table = _tables((x.dtype, x.bits, x.device, f"({','.join(lists)})"), make)
    return f"{source.name(table)}[{table.key}]"
