"""A kernel that several others call is compiled once."""

import ctypes

from autobit.targets.llvm import cache, codegen, linking, machine
from autobit.targets.llvm.processor import HOST

CONSTANT = "define i64 @kernel() {\nret i64 730019\n}\n"


def adding(callee, number):
    units = linking.units_of(callee)
    name = [*units][-1]
    body = f"%x = call i64 @{name}()\n%y = add i64 %x, {number}\nret i64 %y"
    own = f"declare i64 @{name}()\ndefine i64 @kernel() {{\n{body}\n}}\n"
    return linking.with_callees(own, [units])


def result_of(module):
    return ctypes.CFUNCTYPE(ctypes.c_int64)(machine.address_of(module))()


def test_a_later_caller_finds_what_an_earlier_one_has_loaded(monkeypatch):
    compiled, object_code = [], codegen.object_code
    monkeypatch.setattr(cache, "fetch", lambda key: None)
    monkeypatch.setattr(
        codegen,
        "object_code",
        lambda x, host: compiled.extend(x) or object_code(x, host),
    )
    assert result_of(adding(CONSTANT, 1)) == 730020
    assert result_of(adding(adding(CONSTANT, 2), 10)) == 730031
    assert result_of(CONSTANT) == 730019
    assert len(compiled) == len(set(compiled)) == 4


def test_callers_of_one_kernel_can_be_one_module():
    callers = [adding(CONSTANT, n).replace("@kernel(", f"@caller{n}(") for n in range(2)]
    assert linking.as_one(callers).count("730019") == 1
    assert "caller1" in codegen.assembly(callers, HOST)
