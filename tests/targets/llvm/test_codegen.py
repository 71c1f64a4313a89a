"""Code that several threads compile is the code that one would."""

import ctypes
import threading

import pytest
from llvmlite.binding import ffi

from autobit.core import threads
from autobit.targets.llvm import codegen, machine
from autobit.targets.llvm.processor import HOST


def counting(step, name="kernel"):
    """It returns its argument plus 300 steps."""
    lines = [f"%v{n + 1} = add i64 %v{n}, {step}" for n in range(300)]
    return "\n".join([f"define i64 @{name}(i64 %v0) {{", *lines, "ret i64 %v300", "}", ""])


@pytest.fixture
def shares(monkeypatch):
    monkeypatch.setattr(threads, "_count", 4)
    return codegen.shares_of([counting(n, f"count{n}") for n in range(8)])


def test_this_llvmlite_lets_threads_compile_at_once():
    assert callable(ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn)


def test_shares_are_equal_and_give_the_same_code_side_by_side(shares):
    assert [len(share) for share in shares] == [2, 2, 2, 2]
    alone, before = [codegen.object_code(x, HOST) for x in shares], threading.enumerate()
    for _ in range(5):
        assert codegen.side_by_side(shares) == alone
    assert threading.enumerate() == before


def test_one_thread_or_little_code_is_one_share(monkeypatch):
    monkeypatch.setattr(threads, "_count", 4)
    assert len(codegen.shares_of(["a\n", "b\n"])) == 1
    monkeypatch.setattr(threads, "_count", 1)
    assert len(codegen.shares_of([counting(1), counting(2)])) == 1


def test_the_caller_does_all_when_no_thread_can_start(shares, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert codegen.side_by_side(shares) == [codegen.object_code(x, HOST) for x in shares]


def test_an_error_in_another_threads_share_is_raised(shares):
    with pytest.raises(RuntimeError, match="parsing error"):
        codegen.side_by_side([shares[0], ["nonsense"]])


def test_each_kernel_has_its_own_address(monkeypatch):
    monkeypatch.setattr(threads, "_count", 3)
    addresses = machine.addresses_of([counting(n) for n in range(7)])
    call = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
    assert [call(x)(5) for x in addresses] == [5 + 300 * n for n in range(7)]
