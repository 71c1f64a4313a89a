"""From a kernel's IR to PTX, which NVIDIA's driver turns into machine code."""

from __future__ import annotations

import functools
import re
import shutil
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from autobit.core.loading import load_module
from autobit.targets.llvm import cache, machine

_TRIPLE = "nvptx64-nvidia-cuda"
_C_FUNCTION = re.compile(rf"@({'|'.join(machine.C_FUNCTIONS)})\(")
# The driver compiles PTX for any later GPU too.
_CAPABILITIES = 90, 80, 75
_USUAL_NVCC = "/usr/local/cuda/bin/nvcc"


@functools.cache
def _target(capability: int) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    cpu = f"sm_{next((n for n in _CAPABILITIES if n <= capability), _CAPABILITIES[-1])}"
    target = llvm.Target.from_triple(_TRIPLE)
    return target.create_target_machine(cpu=cpu, features="+ptx78", opt=2, codemodel="default")


@functools.cache
def find_libdevice() -> str:
    """In NVIDIA's wheel or under CUDA_HOME, or else in the toolkit that `nvcc` belongs to."""
    try:
        return load_module("cuda.pathfinder").find_bitcode_lib("device")
    except (AttributeError, RuntimeError):  # an older pathfinder lacks the function
        for nvcc in filter(None, [shutil.which("nvcc"), _USUAL_NVCC]):  # the first may be a script
            path = Path(nvcc).resolve().parents[1] / "nvvm/libdevice/libdevice.10.bc"
            if path.is_file():
                return str(path)
    raise RuntimeError("NVIDIA's libdevice is missing; install nvidia-nvvm, or set CUDA_HOME")


def compiled(module: str, capability: int, libdevice: str) -> str:
    """For a GPU of this capability, as 80 is sm_80. `libdevice` is NVIDIA's math, as a file."""
    text, calls = _C_FUNCTION.subn(r"@__nv_\1(", module)
    with machine.lock, llvm.create_context() as context:
        target = _target(capability)
        with llvm.parse_assembly(text, context) as parsed:
            parsed.triple, parsed.data_layout = _TRIPLE, str(target.target_data)
            if calls:
                library = llvm.parse_bitcode(Path(libdevice).read_bytes(), context)
                library.triple, library.data_layout = parsed.triple, parsed.data_layout
                parsed.link_in(library)
            for function in parsed.functions:
                if not function.is_declaration and function.name != "kernel":
                    function.linkage = "internal"
            parsed.verify()
            tuning = llvm.create_pipeline_tuning_options(speed_level=2)
            builder = llvm.create_pass_builder(target, tuning)
            builder.getModulePassManager().run(parsed, builder)
            return target.emit_assembly(parsed)


def cached(module: str, capability: int, libdevice: str) -> bytes:
    key = repr((llvmlite.__version__, capability, libdevice, module))
    if (code := cache.fetch(key)) is None:
        cache.keep(key, code := compiled(module, capability, libdevice).encode())
    return code
