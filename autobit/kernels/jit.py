"""How the Numba loops are compiled. Only their modules import this, on first need."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba


def compiled(loop: Callable[..., Any]) -> Any:
    """The loop in native code, which checks no bounds and is cached on disk where it can be."""
    try:
        return numba.njit(cache=True, nogil=True)(loop)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(nogil=True)(loop)
