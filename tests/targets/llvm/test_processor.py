"""Code is planned and emitted for the record that is given, whatever the host is."""

import re

import numpy as np
import pytest

from autobit.ir.builders import apply, contract, fold
from autobit.ir.loops import Axes
from autobit.ir.passes.fusion import fuse
from autobit.ir.statements import Buffer, Contract, temporary
from autobit.targets.llvm import codegen
from autobit.targets.llvm.launcher import emit_launcher
from autobit.targets.llvm.processor import HOST, Processor, current_processor
from autobit.targets.llvm.products.contraction import emit_contraction
from autobit.targets.llvm.products.eager import general_product
from autobit.targets.llvm.products.tiling import choose_tile
from autobit.targets.llvm.target import CpuTarget

FLOAT = np.dtype("float32")
X86 = "x86_64-unknown-linux-gnu"
ARM = Processor.of("aarch64-unknown-linux-gnu", "neoverse-n1", "+fp-armv8,+neon,-sve")
ELF_AARCH64 = 183


def given(*shape):
    return Buffer(temporary(shape, FLOAT).layout, given=True).whole


def product(out, a, b):
    return contract(out, a.arranged([0, None, 1]), b.arranged([None, 1, 0]))


@pytest.mark.parametrize(
    ("processor", "facts"),
    [
        (ARM, (16, 32, False, True)),
        (Processor.of(X86, "x86-64", "+sse2,-avx"), (16, 16, False, False)),
        (Processor.of(X86, "haswell", "+sse2,+avx,+fma,-avx512f"), (32, 16, False, True)),
        (Processor.of(X86, "skylake-avx512", "+sse2,+avx,+fma,+avx512f"), (64, 32, True, True)),
    ],
)
def test_the_vector_unit_follows_from_the_features(processor, facts):
    unit = processor.vector_bytes, processor.vector_registers, processor.has_masks
    assert (*unit, processor.has_fma) == facts


def test_the_width_may_be_chosen(monkeypatch):
    for width in 16, 32, 64:
        monkeypatch.setenv("AUTOBIT_VECTOR_BYTES", str(width))
        assert (current_processor().vector_bytes, current_processor().cpu) == (width, HOST.cpu)
    monkeypatch.setenv("AUTOBIT_VECTOR_BYTES", "48")
    with pytest.raises(ValueError, match="'48'; set it to 16, 32 or 64"):
        current_processor()


@pytest.mark.parametrize("registers", [16, 32])
def test_a_tile_takes_most_of_the_registers_whatever_their_width(registers):
    processor, strides = ARM._replace(vector_registers=registers), [(960, 0, 0), (0, 0, 4)]
    tile = choose_tile((240, 1, 240), strides, Axes(0, 1, 2), FLOAT, processor)
    assert registers / 2 < tile.height * tile.width / 4 < registers


def test_operands_are_packed_only_if_they_exceed_the_cache():
    statements = list(product(given(64, 256), given(64, 512), given(512, 256)))
    small, large = (CpuTarget(ARM._replace(l2_bytes=n), 1) for n in (1 << 18, 1 << 20))
    assert [type(x.action) for x in large.plan(statements)] == [Contract]
    assert type(small.plan(statements)[0].action) is not Contract


def test_a_program_becomes_machine_code_for_arm():
    target, hidden, out = CpuTarget(ARM, 2), temporary((13, 23), FLOAT), given(13, 23)
    statements = [
        *product(hidden, given(13, 9), given(9, 23)),
        *apply(out, np.tanh, [hidden]),
        *fold(given(13, 1), np.add, np.exp, [out], out.shape),
    ]
    kernels = [step.code for step in target.schedule(fuse(target.plan(statements)))]
    assert set(re.findall(r"llvm\.fmuladd\.(\w+)", "".join(kernels))) == {"v4f32"}
    assert not any("llvm.masked" in code for code in kernels)
    general = emit_contraction(general_product(FLOAT, (0, 0), 2), ARM)
    for module in *kernels, general, emit_launcher(ARM.triple):
        code = codegen.object_code([module], ARM)
        assert (code[:4], int.from_bytes(code[18:20], "little")) == (b"\x7fELF", ELF_AARCH64)
