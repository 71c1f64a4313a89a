"""LLVM IR as text: functions, blocks, branches and loops.

The text is already in SSA form with explicit vectors, so it goes to the backend unoptimised.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeAlias, cast

from autobit.core.symbols import Sym, evaluator

Index: TypeAlias = int | str  # an i64: known now, or the register that will hold it
Typed: TypeAlias = tuple[str, str]  # a type, and a register or literal of that type


class Function:
    """One function under construction. `has_masks` and `has_fma` are the processor's."""

    def __init__(
        self,
        name: str,
        parameters: str,
        *,
        returns: str = "void",
        has_masks: bool = False,
        has_fma: bool = False,
        attributes: str = "",
    ) -> None:
        self.returns, self.has_masks, self.has_fma = returns, has_masks, has_fma
        self.lines = [f"define {returns} @{name}({parameters}) nounwind {attributes}{{", "entry:"]
        self.declarations: set[str] = set()
        self.block = "entry"
        self._numbers = count()
        self._formulas: dict[str, str] = {}
        self._entry: list[str] = []  # computes them

    def index(self, size: Any) -> Any:
        """A register for a size that is a formula. `%sizes` has the values of its symbols."""
        if type(size) is not Sym:
            return size
        if size.text not in self._formulas:
            lines, self.lines = self.lines, self._entry
            self._formulas[size.text] = evaluator(size.text)(
                cast(Any, _Integer(self, "%sizes"))
            ).name
            self.lines = lines
        return self._formulas[size.text]

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, instruction: str) -> str:
        """Emit an instruction and return the register that holds its result."""
        register = self.fresh("%v")
        self.lines.append(f"{register} = {instruction}")
        return register

    def begin(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self.block = block

    def call_text(self, result: str, name: str, arguments: Sequence[Typed]) -> str:
        """The instruction that calls an external function, which is declared on the way."""
        self.declarations.add(f"declare {result} @{name}({', '.join(t for t, _ in arguments)})")
        return f"call {result} @{name}({', '.join(map(' '.join, arguments))})"

    def smallest(self, first: Index, second: Index) -> str:
        operands = [("i64", str(self.index(x))) for x in (first, second)]
        return self.let(self.call_text("i64", "llvm.smin.i64", operands))

    def field(self, base: str, position: Index, type: str = "i64") -> str:
        """Load one entry of an array of 8-byte entries."""
        return self.let(f"load {type}, ptr {self.advance(base, position, 8)}, align 8")

    def advance(self, pointer: str, steps: Index, stride: Index = 1) -> str:
        """The pointer `steps * stride` bytes further on."""
        steps, stride = self.index(steps), self.index(stride)
        if steps == 0 or stride == 0:
            return pointer
        if isinstance(steps, int) and isinstance(stride, int):
            offset: Index = steps * stride
        else:
            offset = self.let(f"mul i64 {steps}, {stride}")
        return self.let(f"getelementptr i8, ptr {pointer}, i64 {offset}")

    def prefetch(self, pointer: str) -> None:
        """A hint that a line will be read. It never faults, wherever it points."""
        hint = [("ptr", pointer), ("i32", "0"), ("i32", "3"), ("i32", "1")]
        self.do(self.call_text("void", "llvm.prefetch.p0", hint))

    def loop(
        self,
        start: Index,
        stop: Index,
        step: Index,
        body: Callable[[Index, list[str]], Sequence[str] | None],
        carried: Sequence[Typed] = (),
        unrolled: int = 0,
    ) -> list[str]:
        """Run `body(index, values)` over a range. It returns the next carried values.

        `unrolled` asks the optimiser, where one runs, for so many turns at a time.
        """
        start, stop = self.index(start), self.index(stop)
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= int(step):
            values = [value for _, value in carried]
            return list(body(start, values) or ()) if stop > start else values
        before, head, inside, after = self.block, *(self.fresh(n) for n in ("head", "in", "out"))
        self.do(f"br label %{head}")
        self.begin(head)
        state = [("i64", str(start)), *carried]
        index, *values = registers = [self.fresh("%v") for _ in state]
        phis = len(self.lines)
        more = self.let(f"icmp slt i64 {index}, {stop}")
        self.do(f"br i1 {more}, label %{inside}, label %{after}")
        self.begin(inside)
        updated = body(index, values) or ()
        following = [self.let(f"add nsw i64 {index}, {step}"), *updated]
        self.do(f"br label %{head}" + f", !llvm.loop !{unrolled}" * bool(unrolled))
        if unrolled:
            count = f'!{{!"llvm.loop.unroll.count", i32 {unrolled}}}'
            self.declarations.add(f"!{unrolled} = distinct !{{!{unrolled}, {count}}}")
        self.lines[phis:phis] = [
            f"{register} = phi {type} [{first}, %{before}], [{later}, %{self.block}]"
            for register, (type, first), later in zip(registers, state, following, strict=True)
        ]
        self.begin(after)
        return values

    def when(self, condition: str, body: Callable[[], str], otherwise: Typed) -> str:
        """The result of `body()` if `condition` holds, as it seldom does; else it is not run."""
        before, inside, after = self.block, self.fresh("then"), self.fresh("done")
        unlikely = '!prof !{!"branch_weights", i32 1, i32 2000}'
        self.do(f"br i1 {condition}, label %{inside}, label %{after}, {unlikely}")
        self.begin(inside)
        result, last = body(), self.block
        self.do(f"br label %{after}")
        self.begin(after)
        type, skipped = otherwise
        return self.let(f"phi {type} [{result}, %{last}], [{skipped}, %{before}]")

    def only_if(self, condition: str, body: Callable[[], None]) -> None:
        inside, after = self.fresh("then"), self.fresh("done")
        self.do(f"br i1 {condition}, label %{inside}, label %{after}")
        self.begin(inside)
        body()
        self.do(f"br label %{after}")
        self.begin(after)

    def return_if(self, condition: str, result: Index) -> None:
        early, after = self.fresh("early"), self.fresh("on")
        self.do(f"br i1 {condition}, label %{early}, label %{after}")
        self.begin(early)
        self.do(f"ret {self.returns} {result}")
        self.begin(after)

    def module(self, result: Index = 0) -> str:
        """The finished function with its declarations."""
        last = "ret void" if self.returns == "void" else f"ret {self.returns} {result}"
        lines = [*self.lines[:2], *self._entry, *self.lines[2:]]
        return "\n".join([*sorted(self.declarations), *lines, last, "}", ""])


@dataclass
class _Integer:
    """A register, on which a formula's arithmetic emits itself. No quotient is negative."""

    function: Function
    name: str

    def _emit(self, operation: str, *operands: Any) -> Any:
        first, second = (getattr(x, "name", x) for x in operands)
        return _Integer(self.function, self.function.let(f"{operation} i64 {first}, {second}"))

    def __getitem__(self, position: Any) -> Any:
        return _Integer(self.function, self.function.field(self.name, position))

    def __add__(self, other: Any) -> Any:
        return self._emit("add", self, other)

    def __mul__(self, other: Any) -> Any:
        return self._emit("mul", self, other)

    def __floordiv__(self, other: Any) -> Any:
        return self._emit("udiv", self, other)

    def __rfloordiv__(self, other: Any) -> Any:
        return self._emit("udiv", other, self)

    __radd__, __rmul__ = __add__, __mul__
