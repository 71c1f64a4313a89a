"""A program as a function from tensors to tensors."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Sequence

from autobit.compiler.capture.recorder import CaptureRecorder
from autobit.core.base import wrap
from autobit.core.layout import Layout, allocator, memory_of
from autobit.core.source import Source
from autobit.ir.statements import Buffer, Call, Ref
from autobit.programs.program import Program
from autobit.tensor import Tensor

_NAMES = {"__name__": __name__, "wrap": wrap}


class TensorProgram:
    """Each run gives a list of tensors: the inputs, then whatever has been asked for, by `place`.

    All that a run returns lies on new memory, or on the memory that it does in eager mode.
    """

    def __init__(self, calls: Sequence[Call], inputs: Sequence[Buffer]) -> None:
        self.calls = calls
        self._input_count = len(inputs)
        self._program: Program | None = None
        self._source = Source(["tensors", "program"], _NAMES)
        self._made: list[str] = []  # the variables of the results
        self._run: Callable[[list[Tensor], Program], None] | None = None
        self._places: dict[Buffer, int] = {}  # in the order that the program takes them
        for n, buffer in enumerate(inputs):
            self._places.setdefault(buffer, n)

    def _append(self, expression: str) -> int:
        self._made.append(f"t{len(self._made)}")
        self._source.lines.append(f"{self._made[-1]} = {expression}")
        return self._input_count + len(self._made) - 1

    def _variable(self, place: int) -> str:
        return f"tensors[{place}]" if place < self._input_count else f"t{place - self._input_count}"

    def _place_of_buffer(self, buffer: Buffer) -> int:
        """Where a tensor on all of an input or a temporary will be; the latter gets new memory."""
        if buffer not in self._places:
            buffer.given, allocate = True, allocator(buffer.layout)
            layout = Layout.of(allocate())  # NumPy chooses the strides of an empty array
            self._places[buffer] = self._append(
                f"wrap({self._source.call(allocate)}, 0, None, {self._source.name(layout)})"
            )
        return self._places[buffer]

    def place_of_object(self, tensor: Tensor) -> int:
        """Where this very tensor will be."""
        return self._append(self._source.name(tensor))

    def place_all(
        self, tensors: Sequence[Tensor], recorder: CaptureRecorder, places: dict[int, int]
    ) -> None:
        """Add to `places`, by tensor id, where the likes of these recorded tensors will be."""
        for tensor in tensors:
            if id(tensor) not in places:
                places[id(tensor)] = self._place(tensor, recorder.ref_of(tensor), places.values())

    def _place(self, tensor: Tensor, ref: Ref, taken: Collection[int]) -> int:
        buffer, name = ref.buffer, self._source.name
        if buffer.fixed is not None:
            array, storage = name(memory_of(buffer.fixed)), name(tensor._storage)
        else:
            source = self._place_of_buffer(buffer)
            if ref == buffer.whole and source >= self._input_count and source not in taken:
                return source
            array, storage = (f"{self._variable(source)}.{x}" for x in ("_array", "_storage"))
        layout = name(ref.layout)
        return self._append(
            f"wrap({layout}.within({array}, {ref.offset}), {ref.bits}, {storage}, {layout})"
        )

    @property
    def compiled(self) -> Program:
        """Compiled on first use, since many a variant is never replayed."""
        # Not a `cached_property`, whose lock in Python 3.11 a forked child may find shut.
        if self._program is None:
            inputs = [buffer for buffer, n in self._places.items() if n < self._input_count]
            results = [buffer for buffer, n in self._places.items() if n >= self._input_count]
            self._program = Program(self.calls, inputs, results)
        return self._program

    def run(self, tensors: list[Tensor]) -> None:
        """Extend the inputs by the results."""
        (self._run or self._runner())(tensors, self._program or self.compiled)

    def _runner(self) -> Callable[[list[Tensor], Program], None]:
        source = copy.copy(self._source)
        arrays = "".join(f"{self._variable(n)}._array, " for n in self._places.values())
        ending = f"tensors += [{', '.join(self._made)}]", f"program(({arrays}))"
        source.lines = [*source.lines, *ending]
        self._run = source.function()
        return self._run
