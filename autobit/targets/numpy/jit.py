"""How the Numba loops are compiled and cached. Only their modules import this, on first need."""

from __future__ import annotations

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, entrypoints, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from autobit.core.threads import limit_new_blas
from autobit.targets.llvm import cache

# Numba would do this in its first call, out of turn: it imports much of itself, and SciPy's BLAS.
with global_compiler_lock:
    entrypoints.init_all()
    cpu_target.target_context.refresh()
limit_new_blas()


def _source_digest(module: dict[str, Any]) -> str:
    return hashlib.sha256(module["__loader__"].get_data(module["__file__"])).hexdigest()


_TOOLS = (
    (sys.version, numba.__version__, llvmlite.__version__, np.__version__),
    _source_digest(globals()),
)


def _numbas_settings() -> list[tuple[str, str]]:
    """Those that may change the code. Workers of a sweep get their own thread counts."""
    names = [x for x in os.environ if x.startswith("NUMBA_")]
    return [(x, os.environ[x]) for x in sorted(names) if "CACHE" not in x and "THREAD" not in x]


class _SealedCache(caching.NullCache):  # type: ignore[misc]
    """Keeps a loop in autobit's cache. Numba's own runs damaged code, and raises on a full disk."""

    def __init__(self, loop: Callable[..., Any]) -> None:
        self._loop = loop.__module__, loop.__qualname__, _source_digest(loop.__globals__)

    def _key(self, types: Any, context: Any) -> str:
        host = context.codegen().magic_tuple()
        return repr((self._loop, [x.name for x in types], host, _TOOLS, _numbas_settings()))

    def load_overload(self, types: Any, context: Any) -> Any:
        stored = cache.fetch(self._key(types, context))
        return stored and compiler.CompileResult._rebuild(context, *pickle.loads(stored))

    def save_overload(self, types: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # which are addresses in this process
            cache.keep(self._key(types, result.target_context), serialize.dumps(result._reduce()))


def compiled(loop: Callable[..., Any]) -> Any:
    """The loop in native code, which checks no bounds.

    Its own file alone dates its cached code, so it may use no loop or constant of another.
    """
    dispatcher = numba.njit(nogil=True)(loop)
    dispatcher._cache = _SealedCache(loop)
    return dispatcher
