"""From IR text to an address that can be called, on this host."""

from __future__ import annotations

import functools
import hashlib
import os
import threading
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from autobit.codegen import cache

_lock = threading.Lock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_addresses: dict[str, int] = {}


@functools.cache
def _features() -> str:
    return str(llvm.get_host_cpu_features().flatten())


def vector_bytes() -> int:
    """The size of the host's vector registers. `AUTOBIT_VECTOR_BYTES` (16, 32, 64) overrides it."""
    chosen = os.environ.get("AUTOBIT_VECTOR_BYTES")
    if chosen is None:
        features = _features().split(",")
        return 64 if "+avx512f" in features else 32 if "+avx" in features else 16
    if chosen not in ("16", "32", "64"):
        raise ValueError(f"AUTOBIT_VECTOR_BYTES is {chosen!r}; set it to 16, 32 or 64")
    return int(chosen)


def _target() -> Any:
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=_features(), opt=2, jit=True
    )


@functools.cache
def _toolchain() -> tuple[Any, Any]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return _target(), llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())


def address_of(module: str, name: str = "kernel") -> int:
    """Compile a module, or fetch it from the cache, and return the address of `@name`."""
    host = llvmlite.__version__, llvm.get_process_triple(), llvm.get_host_cpu_name(), _features()
    key = hashlib.sha256("\n".join((*host, name, module)).encode()).hexdigest()[:40]
    with _lock:
        if key not in _addresses:
            target, engine = _toolchain()
            symbol = f"{name}_{key}"
            code = cache.fetch(key)
            if code is None:
                with llvm.create_context() as context:
                    text = module.replace(f"@{name}(", f"@{symbol}(")
                    with llvm.parse_assembly(text, context) as parsed:
                        parsed.triple = target.triple
                        parsed.data_layout = str(target.target_data)
                        parsed.verify()
                        code = target.emit_object(parsed)
                cache.keep(key, code)
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _addresses[key] = engine.get_function_address(symbol)
        return _addresses[key]
