"""Emit `Value` graphs as LLVM vector instructions of one width."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import Any

import numpy as np

from autobit.core.dtypes import is_narrow
from autobit.ir.scalar import floats, narrow_floats
from autobit.ir.scalar.expression import Value
from autobit.targets.llvm.builder import Function

# The instruction for floats, signed integers, and unsigned integers or bools.
_BINARY = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "divide": ("fdiv", "sdiv", "udiv"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "left_shift": ("", "shl", "shl"),
    "right_shift": ("", "ashr", "lshr"),
    "less": ("fcmp olt", "icmp slt", "icmp ult"),
    "less_equal": ("fcmp ole", "icmp sle", "icmp ule"),
    "equal": ("fcmp oeq", "icmp eq", "icmp eq"),
}
_INTRINSICS = ("fabs", "sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fma")


def element_type(dtype: np.dtype[Any], *, in_memory: bool = False) -> str:
    # A narrow float is its bits: LLVM's `half` calls a runtime library where there is no F16C.
    if dtype.kind == "f" and not is_narrow(dtype):
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" and not in_memory else f"i{8 * dtype.itemsize}"


def register(name: str, dtype: np.dtype[Any]) -> Value:
    """A value that is already in a register."""
    return Value("register", dtype, detail=name)


class Vectors:
    """Emits into one block of a function. Only the first `used` lanes mean anything.

    The width is a power of two, since LLVM takes any other vector apart at each branch.
    """

    def __init__(self, function: Function, used: int, width: int = 0) -> None:
        self.function, self.used = function, used
        self.width = width or 1 << (used - 1).bit_length()
        self._known: dict[int, tuple[Value, str]] = {}
        self._emitted: dict[str, str] = {}

    def type(self, dtype: np.dtype[Any]) -> str:
        return f"<{self.width} x {element_type(dtype)}>"

    def let(self, instruction: str) -> str:
        """Emit a pure instruction, unless this block has it already."""
        if instruction not in self._emitted:
            self._emitted[instruction] = self.function.let(instruction)
        return self._emitted[instruction]

    def operand(self, access: int, part: int) -> str:
        """One component of an operand of the loop; a subclass knows where those lie."""
        raise NotImplementedError

    def assume(self, value: Value, name: str) -> None:
        self._known[id(value)] = value, name

    def __call__(self, value: Value) -> str:
        """The register or literal that holds `value`."""
        pending = [value]
        while pending:
            last = pending[-1]
            # The slow side of `rarely` is emitted inside its branch.
            needed = last.operands[::2] if last.opcode == "rarely" else last.operands
            missing = [operand for operand in needed if id(operand) not in self._known]
            if id(last) in self._known:
                pending.pop()
            elif missing:
                pending += reversed(missing)
            else:
                self.assume(last, self._emit(last, [self._known[id(x)][1] for x in needed]))
        return self._known[id(value)][1]

    def _emit(self, value: Value, names: list[str]) -> str:
        opcode, type = value.opcode, self.type(value.dtype)
        if opcode == "constant":
            return self.literal(value.detail, value.dtype)
        if opcode == "register":
            return str(value.detail)
        if opcode == "load":
            return self.operand(*value.detail)
        if opcode == "rarely":
            return self._rarely(value, *names)
        if opcode == "fma" and not self.function.has_fma:
            return self(floats.unfused(value))
        source = value.operands[0].dtype
        typed = [f"{self.type(x.dtype)} {name}" for x, name in zip(value.operands, names)]
        if opcode in _BINARY:
            instruction = _BINARY[opcode][{"f": 0, "i": 1}.get(source.kind, 2)]
            return self.let(f"{instruction} {typed[0]}, {names[1]}")
        if opcode in _INTRINSICS:
            name = f"llvm.{opcode}.v{self.width}f{8 * source.itemsize}"
            return self.let(self.function.call_text(type, name, [(type, x) for x in names]))
        if opcode == "negate":
            return self.let(f"fneg {typed[0]}")
        if opcode == "select":
            return self.let(f"select {', '.join(typed)}")
        if opcode == "bitcast":
            return self.let(f"bitcast {typed[0]} to {type}")
        if opcode == "cast" and (is_narrow(source) or is_narrow(value.dtype)):
            return self(narrow_floats.converted(value.operands[0], value.dtype))
        if opcode == "cast":
            return self._cast(names[0], source, value.dtype)
        assert opcode == "libm", opcode
        return self._libm(value.detail, value.dtype, names)

    def literal(self, number: Any, dtype: np.dtype[Any]) -> str:
        if is_narrow(dtype):
            number, dtype = np.array(number, dtype).view(np.uint16), np.dtype(np.uint16)
        # LLVM spells both float types as the bits of a double.
        text = "0x" + struct.pack(">d", number).hex() if dtype.kind == "f" else str(int(number))
        return f"splat ({element_type(dtype)} {text})"

    def _cast(self, name: str, source: np.dtype[Any], target: np.dtype[Any]) -> str:
        if self.type(source) == self.type(target):
            return name
        signed = source.kind == "i"
        if source.kind == "f" and target.kind != "f":
            instruction = "fptosi"  # `truncated` has brought it into range
        elif source.kind == "f":
            instruction = "fpext" if target.itemsize > source.itemsize else "fptrunc"
        elif target.kind == "f":
            instruction = "sitofp" if signed else "uitofp"
        elif target.itemsize < source.itemsize:
            instruction = "trunc"
        else:
            instruction = "sext" if signed else "zext"
        return self.let(f"{instruction} {self.type(source)} {name} to {self.type(target)}")

    def _rarely(self, value: Value, condition: str, usual: str) -> str:
        type, mask = self.type(value.dtype), f"<{self.width} x i1>"

        def slow_path() -> str:
            known, emitted = dict(self._known), dict(self._emitted)
            slow = self(value.operands[1])
            chosen = self.let(f"select {mask} {condition}, {type} {slow}, {type} {usual}")
            # Registers made inside the branch do not exist after it.
            self._known, self._emitted = known, emitted
            return chosen

        name = f"llvm.vector.reduce.or.v{self.width}i1"
        needed = self.let(self.function.call_text("i1", name, [(mask, condition)]))
        return self.function.when(needed, slow_path, (type, usual))

    def _libm(self, name: str, dtype: np.dtype[Any], operands: list[str]) -> str:
        scalar, type = element_type(dtype), self.type(dtype)
        name += "f" * (dtype.itemsize == 4)

        def call(lane: int) -> str:
            lanes = [self.let(f"extractelement {type} {x}, i32 {lane}") for x in operands]
            return self.let(self.function.call_text(scalar, name, [(scalar, x) for x in lanes]))

        return self.pack(scalar, map(call, range(self.used)))

    def pack(self, scalar: str, lanes: Iterable[str]) -> str:
        type, packed = f"<{self.width} x {scalar}>", "zeroinitializer"
        for lane, name in enumerate(lanes):
            packed = self.let(f"insertelement {type} {packed}, {scalar} {name}, i32 {lane}")
        return packed

    def shuffle(self, type: str, first: str, second: str, lanes: Iterable[int]) -> str:
        picks = [f"i32 {lane}" for lane in lanes]
        mask = f"<{len(picks)} x i32> <{', '.join(picks)}>"
        return self.let(f"shufflevector {type} {first}, {type} {second}, {mask}")

    def splat(self, scalar: str, single: str) -> str:
        """A vector of one lane, repeated to this width."""
        return self.shuffle(f"<1 x {scalar}>", single, "poison", [0] * self.width)
