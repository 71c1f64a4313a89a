"""How the Numba loops are compiled. Only their modules import this, on first need."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
from numba.core import entrypoints
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

# Numba would do this in its first call, out of turn: it imports much of itself, and SciPy's BLAS.
with global_compiler_lock:
    entrypoints.init_all()
    cpu_target.target_context.refresh()


def compiled(loop: Callable[..., Any]) -> Any:
    """The loop in native code, which checks no bounds and is cached on disk where it can be."""
    try:
        return numba.njit(cache=True, nogil=True)(loop)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(nogil=True)(loop)
