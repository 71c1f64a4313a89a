"""Every kind of kernel becomes machine code for each system, whichever one this runs on."""

import re

import numpy as np
import pytest

import autobit
from autobit.ir.loops import Axes
from autobit.ir.scalar.tracing import load, trace
from autobit.programs import program
from autobit.targets.llvm import (
    codegen,
    float_modes,
    launcher,
    lookups,
    machine,
    pool,
    reuse,
    twister,
)
from autobit.targets.llvm.loops import Access, Nest, Store, emit_nest
from autobit.targets.llvm.processor import Processor
from autobit.targets.llvm.products.contraction import Contraction, emit_contraction, product
from autobit.targets.llvm.products.eager import general_product
from autobit.targets.llvm.target import CpuTarget

HASWELL = "haswell", "+sse2,+avx,+avx2,+fma"
# As LLVM describes each. It names no features on Apple's processors.
PROCESSORS = {
    "apple": Processor.of("arm64-apple-darwin24.0.0", "apple-m1", ""),
    "intel mac": Processor.of("x86_64-apple-darwin24.0.0", *HASWELL),
    "arm linux": Processor.of("aarch64-unknown-linux-gnu", "neoverse-n1", "+lse,+neon,-sve"),
    "small arm": Processor.of("aarch64-unknown-linux-gnu", "generic", ""),
    # On Windows, llvmlite asks for ELF objects.
    "windows": Processor.of("x86_64-pc-windows-msvc-elf", *HASWELL),
    "old windows": Processor.of("x86_64-pc-windows-msvc-elf", "nehalem", "+sse2,+sse4.1"),
}
ARMS = ["apple", "arm linux", "small arm"]
FLOATS = [*map(np.dtype, "fdFD")]


def every_kind_of_work(x, weight, images, filters, rows):
    hidden = (x @ weight).tanh()
    state, _ = autobit.func.scan(lambda h, row: ((h * row).sin(), ()), hidden[0], hidden)
    waves = autobit.complex(x, x.cos()).conj() @ autobit.complex(weight, weight)
    features = autobit.nn.functional.conv2d(images, filters)
    picked = autobit.zeros_like(x).index_add(0, rows, x[rows].cumsum(1))
    narrow = (x.half() * 2).bfloat16().long() // 3
    return state, waves.abs().sum(0), features, picked, narrow, x.T.contiguous()


def kernels_of_a_program(processor, monkeypatch):
    steps = []

    class Planner(CpuTarget):
        def load(self, given, memory):
            steps.extend(given)
            raise LookupError

    shapes = (13, 9), (9, 23), (2, 3, 7, 7), (5, 3, 3, 3)
    arguments = *map(autobit.ones, shapes), autobit.tensor([3, 1])
    step = autobit.compile(every_kind_of_work, fullgraph=True)
    step(*arguments)
    monkeypatch.setattr(program, "host_target", lambda: Planner(processor, 2))
    with pytest.raises(LookupError):
        step(*arguments)
    kinds = {type(x.action).__name__ for step in steps for x in step.group.statements}
    assert kinds == {"Apply", "Check", "Contract", "Fold", "IndexedCopy", "Repeat", "Scan"}
    return [*dict.fromkeys(step.code for step in steps)]


def loop_of(formula, dtype, processor):
    operands = [load(n, dtype) for n in range(formula.nin)]
    store = Store(formula.nin, trace(formula, operands, [dtype] * formula.nin))
    accesses = [Access(dtype, (dtype.itemsize,))] * (formula.nin + 1)
    return emit_nest(
        Nest((None, 1), [x._replace(strides=(*x.strides, 0)) for x in accesses], [store]), processor
    )


def services(processor):
    access = float_modes.emit_access(processor.triple)
    return [launcher.emit_launcher(processor.triple), access + pool._CLAIM + pool._SERVE]


def as_one(kernels):
    return [x.replace("@kernel(", f"@kernel{n}(") for n, x in enumerate(kernels)]


def called_by(assembly):
    """The functions that it names and does not define."""
    named = re.findall(r"^\s+(?:bl?|callq|jmp|movabsq)\s+\$?([A-Za-z_]\w*)", assembly, re.M)
    named += re.findall(r"(\w+)@GOTPAGE", assembly)
    defined = re.findall(r"^(\w+):", assembly, re.M)
    return set(named) - set(defined)


@pytest.mark.parametrize("name", PROCESSORS)
def test_every_kind_of_kernel_compiles_and_calls_only_what_is_provided(name, monkeypatch):
    processor = PROCESSORS[name]
    with_c = np.arcsinh, np.arccosh, np.sin, np.cos, np.tan, np.sinh, np.cosh, np.fmod, np.power
    kernels = [
        *kernels_of_a_program(processor, monkeypatch),
        *(loop_of(x, dtype, processor) for x in (*with_c, np.rint) for dtype in FLOATS[:2]),
        emit_contraction(general_product(FLOATS[0], (0, 0), 0), processor),
        *(twister._words(), twister._below(), twister._shuffle()),
    ]
    called = set()
    for_python = lookups.emit_lookups(), reuse.emit_test(autobit.Tensor)
    for modules in as_one(kernels), *zip([*services(processor), *for_python]):
        called |= called_by(codegen.assembly(modules, processor))
    if "apple" in processor.triple:
        called = {x.removeprefix("_") for x in called}
    assert {"sched_yield", "pow", "fmodf"} <= called
    # The launcher's frame has a size that only the job knows, so Windows has to probe it.
    provided = {*machine.C_FUNCTIONS, *machine.PYTHON_FUNCTIONS}
    assert called - provided == ({"__chkstk"} if "windows" in name else set())


@pytest.mark.parametrize("name", ARMS)
def test_threads_on_arm_publish_and_take_their_work_in_order(name):
    share, serve = (codegen.assembly([x], PROCESSORS[name]) for x in services(PROCESSORS[name]))
    claims, finishes = r"\b(casa|ldaxr)\b", r"\b(ldaddl|stlxr)\b"
    for pattern in claims, finishes:
        assert re.search(pattern, share) and re.search(pattern, serve)
    assert len(re.findall(r"\bstlu?r\b", share)) >= 2 and re.search(r"\bldap?u?r\b", share)


def test_windows_passes_arguments_in_its_own_registers():
    processor = PROCESSORS["windows"]
    code = codegen.assembly([loop_of(np.negative, FLOATS[0], processor)], processor)
    assert "(%rcx)" in code and "(%rdi)" not in code


def multiplying_blocks(kernels, processor):
    """The instructions of each straight run that multiplies and adds."""
    code = codegen.assembly(as_one(kernels), processor)
    blocks = re.split(r"^\S+:.*$|^\s+(?:b|b\.\w+|cbn?z|tbn?z)\s.*$", code, flags=re.M)
    return [x.strip().splitlines() for x in blocks if "fmla" in x]


def assert_in_registers(blocks):
    for block in blocks:
        assert not [x for x in block if re.search(r"\bst[a-z0-9]+\s|\[(sp|x29)\b", x)], block
    counts = [(sum("fmla" in x for x in block), len(block)) for block in blocks]
    products, instructions = max(counts)
    # Four pipelines with a latency of four need 16 sums.
    assert products >= 16 and instructions <= 2 * products


@pytest.mark.parametrize("name", ARMS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_the_eager_product_on_neon_spills_nothing(name, dtype):
    processor = PROCESSORS[name]
    kernels = [emit_contraction(general_product(dtype, (0, 0), n), processor) for n in (0, 2)]
    assert_in_registers(multiplying_blocks(kernels, processor))


@pytest.mark.parametrize("name", ARMS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("rows", "depth", "columns"), [(64, 128, 96), (54, 33, 12), (7, 500, 70)])
def test_a_product_of_known_sizes_on_neon_spills_nothing(name, dtype, rows, depth, columns):
    size, processor = dtype.itemsize, PROCESSORS[name]
    strides = (0, depth * size, 0, size), (0, 0, size, columns * size), (0, columns * size, size)
    accesses, stores = [Access(dtype, x) for x in strides], [Store(2, product(dtype, 0, 0))]
    spec = Contraction((1, rows, columns), (depth,), Axes(1, 0, 2), accesses, stores)
    assert_in_registers(multiplying_blocks([emit_contraction(spec, processor)], processor))


@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_an_x86_without_fma_calls_no_library_for_it(dtype):
    processor = PROCESSORS["old windows"]
    kernels = [loop_of(x, dtype, processor) for x in (np.exp, np.log, np.tanh, np.arcsin)]
    assert not called_by(codegen.assembly(as_one(kernels), processor))
