"""From IR text to an address that can be called, on this host."""

from __future__ import annotations

import functools
import hashlib
import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from autobit.core.forking import hold_across_forks
from autobit.targets.llvm import cache

_lock = threading.Lock()
hold_across_forks(lambda: _lock)
_addresses: dict[str, int] = {}
_FEATURES = str(llvm.get_host_cpu_features().flatten())


def vector_bytes() -> int:
    """The size of the host's vector registers. `AUTOBIT_VECTOR_BYTES` (16, 32, 64) overrides it."""
    chosen = os.environ.get("AUTOBIT_VECTOR_BYTES")
    if chosen is None:
        features = _FEATURES.split(",")
        return 64 if "+avx512f" in features else 32 if "+avx" in features else 16
    if chosen not in ("16", "32", "64"):
        raise ValueError(f"AUTOBIT_VECTOR_BYTES is {chosen!r}; set it to 16, 32 or 64")
    return int(chosen)


def _target() -> Any:
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=_FEATURES, opt=2, jit=True
    )


@functools.cache
def _toolchain() -> tuple[Any, Any]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return _target(), llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())


def _digest(*texts: str) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:40]


def _object_code(modules: Iterable[str]) -> bytes:
    """Compile modules as one, since LLVM takes longer to start on a module than on a kernel."""
    lines = [line for module in modules for line in module.splitlines()]
    declarations = sorted({line for line in lines if line.startswith("declare ")})
    text = "\n".join(declarations + [line for line in lines if not line.startswith("declare ")])
    target, _ = _toolchain()
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as parsed:
        parsed.triple, parsed.data_layout = target.triple, str(target.target_data)
        parsed.verify()
        return target.emit_object(parsed)


def addresses_of(modules: Sequence[str], name: str = "kernel") -> list[int]:
    """The address of `@name` in each module, which is compiled or else fetched from the cache."""
    symbols = {module: f"{name}_{_digest(module)}" for module in dict.fromkeys(modules)}
    with _lock:
        missing = {symbol: module for module, symbol in symbols.items() if symbol not in _addresses}
        if missing:
            host = llvm.get_process_triple(), llvm.get_host_cpu_name(), _FEATURES
            key = _digest(llvmlite.__version__, *host, *missing)
            code = cache.fetch(key)
            if code is None:
                code = _object_code(
                    x.replace(f"@{name}(", f"@{new}(") for new, x in missing.items()
                )
                cache.keep(key, code)
            _, engine = _toolchain()
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _addresses.update({symbol: engine.get_function_address(symbol) for symbol in missing})
        return [_addresses[symbols[module]] for module in modules]


def address_of(module: str, name: str = "kernel") -> int:
    return addresses_of([module], name)[0]
