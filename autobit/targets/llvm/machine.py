"""From IR text to machine code for any processor, and to an address on this host."""

from __future__ import annotations

import functools
import hashlib
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from autobit.core.forking import hold_across_forks
from autobit.core.system import SYSTEM
from autobit.targets.llvm import cache
from autobit.targets.llvm.processor import HOST, Processor

# All that generated code calls. A processor without an instruction for rounding calls for that too.
_MATH = "acosh asinh ceil cos cosh floor fmod pow rint sin sinh tan trunc"
C_FUNCTIONS = ["sched_yield", *(name + size for name in _MATH.split() for size in ("", "f"))]

lock = threading.Lock()
hold_across_forks(lambda: lock)
_addresses: dict[str, int] = {}


def _new_target_machine(processor: Processor) -> Any:
    if processor.triple == HOST.triple:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(processor.triple).create_target_machine(
        cpu=processor.cpu, features=processor.features, opt=2, jit=True
    )


_target_machine = functools.cache(_new_target_machine)


@functools.cache
def _engine() -> Any:
    for name, address in SYSTEM.c_symbols(C_FUNCTIONS).items():
        llvm.add_symbol(name, address)
    # An engine owns the machine that it is given.
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_target_machine(HOST))


def _digest(*texts: str) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:40]


def object_code(modules: Iterable[str], processor: Processor) -> bytes:
    return _compiled(modules, processor, llvm.TargetMachine.emit_object)


def assembly(modules: Iterable[str], processor: Processor) -> str:
    return _compiled(modules, processor, llvm.TargetMachine.emit_assembly)


def _compiled(modules: Iterable[str], processor: Processor, emit: Any) -> Any:
    """Compile modules as one, since LLVM takes longer to start on a module than on a kernel."""
    lines = [line for module in modules for line in module.splitlines()]
    declarations = sorted({line for line in lines if line.startswith("declare ")})
    text = "\n".join(declarations + [line for line in lines if not line.startswith("declare ")])
    target = _target_machine(processor)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as parsed:
        parsed.triple, parsed.data_layout = target.triple, str(target.target_data)
        parsed.verify()
        return emit(target, parsed)


def addresses_of(modules: Sequence[str], name: str = "kernel") -> list[int]:
    """The address of `@name` in each module, which is compiled or else fetched from the cache."""
    symbols = {module: f"{name}_{_digest(module)}" for module in dict.fromkeys(modules)}
    with lock:
        missing = {symbol: module for module, symbol in symbols.items() if symbol not in _addresses}
        if missing:
            key = _digest(llvmlite.__version__, HOST.triple, HOST.cpu, HOST.features, *missing)
            code = cache.fetch(key)
            if code is None:
                renamed = (x.replace(f"@{name}(", f"@{new}(") for new, x in missing.items())
                code = object_code(renamed, HOST)
                cache.keep(key, code)
            engine = _engine()
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _addresses.update({symbol: engine.get_function_address(symbol) for symbol in missing})
        return [_addresses[symbols[module]] for module in modules]


def address_of(module: str, name: str = "kernel") -> int:
    return addresses_of([module], name)[0]
