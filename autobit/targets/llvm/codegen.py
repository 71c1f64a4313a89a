"""From IR text to machine code for any processor, on several threads if there is much of it.

LLVM lets threads work at once if each has its own context and target machine. llvmlite has one lock
for all its calls, so the one call that takes long is made without it.
"""

from __future__ import annotations

import contextlib
import ctypes
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from llvmlite import binding as llvm
from llvmlite.binding import ffi

from autobit.core import threads
from autobit.targets.llvm.linking import as_one
from autobit.targets.llvm.processor import HOST, Processor

# Fewer lines of IR do not repay starting on another module. Each thread takes some megabytes.
_LINES_FOR_A_THREAD, _MOST_THREADS = 250, 4
_idle_machines: defaultdict[Processor, list[Any]] = defaultdict(list)


def new_target_machine(processor: Processor) -> Any:
    if processor.triple == HOST.triple:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(processor.triple).create_target_machine(
        cpu=processor.cpu, features=processor.features, opt=2, jit=True
    )


@contextlib.contextmanager
def _parsed(modules: Iterable[str], processor: Processor) -> Iterator[tuple[Any, Any]]:
    """A target machine, and the modules as one."""
    text = as_one(modules)
    idle = _idle_machines[processor]
    try:
        target = idle.pop()
    except IndexError:
        target = new_target_machine(processor)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as parsed:
        parsed.triple, parsed.data_layout = target.triple, str(target.target_data)
        parsed.verify()
        yield target, parsed
    idle.append(target)


def assembly(modules: Iterable[str], processor: Processor) -> str:
    with _parsed(modules, processor) as (target, parsed):
        return target.emit_assembly(parsed)


def object_code(modules: Iterable[str], processor: Processor) -> bytes:
    with _parsed(modules, processor) as (target, parsed):
        emit = getattr(ffi.lib.LLVMPY_TargetMachineEmitToMemory, "_cfn", None)
        if emit is None:  # another llvmlite, whose calls must take turns
            return target.emit_object(parsed)
        with ffi.OutputString() as error:
            if not (code := emit(target, parsed, 1, error)):
                raise RuntimeError(str(error))
        try:
            start, size = ffi.lib.LLVMPY_GetBufferStart(code), ffi.lib.LLVMPY_GetBufferSize(code)
            return ctypes.string_at(start, size)
        finally:
            ffi.lib.LLVMPY_DisposeMemoryBuffer(code)


def shares_of(modules: Sequence[str]) -> list[list[str]]:
    """About equal ones, for a thread each."""
    lines = {module: module.count("\n") for module in modules}
    most = min(threads._count, _MOST_THREADS, len(lines))
    shares: list[list[str]] = [
        [] for _ in range(max(min(most, sum(lines.values()) // _LINES_FOR_A_THREAD), 1))
    ]
    loads = [0] * len(shares)
    for module in sorted(lines, key=lines.__getitem__, reverse=True):
        lightest = loads.index(min(loads))
        shares[lightest].append(module)
        loads[lightest] += lines[module]
    return shares


def side_by_side(shares: Sequence[Sequence[str]]) -> list[bytes]:
    """The host's code for each. This thread does the first, and any that another could not."""
    codes: dict[int, bytes] = {}

    def help_with(n: int) -> None:
        with contextlib.suppress(Exception):
            codes[n] = object_code(shares[n], HOST)

    helpers = [threading.Thread(target=help_with, args=(n,)) for n in range(1, len(shares))]
    try:
        with contextlib.suppress(RuntimeError):  # no more threads can start
            for helper in helpers:
                helper.start()
        if shares:
            codes[0] = object_code(shares[0], HOST)
    finally:
        for helper in filter(threading.Thread.is_alive, helpers):
            helper.join()
    return [codes.get(n) or object_code(share, HOST) for n, share in enumerate(shares)]
