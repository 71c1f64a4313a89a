"""A program as a function from tensors to tensors."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Sequence

from autobit.compiler.capture.recorder import CaptureRecorder
from autobit.core.base import wrap
from autobit.core.layout import Layout, allocator, memory_of
from autobit.core.modes import current
from autobit.core.source import Source
from autobit.ir.statements import Buffer, Call, Ref
from autobit.programs.program import Program
from autobit.tensor import Tensor

_NAMES = {"__name__": __name__, "wrap": wrap}


def _is_reshaped(ref: Ref) -> bool:
    own, whole = ref.layout, ref.buffer.layout
    is_alike = (own.dtype, own.size, own.bits, ref.offset) == (whole.dtype, whole.size, 0, 0)
    return is_alike and own.size > 0 and own.is_contiguous and whole.is_contiguous


class TensorProgram:
    """Each run gives a list of tensors: the inputs, then whatever has been asked for, by `place`.

    All that a run returns lies on memory that is as good as new, or where it does in eager mode.
    """

    def __init__(self, calls: Sequence[Call], inputs: Sequence[Buffer]) -> None:
        self.calls = calls
        self._input_count = len(inputs)
        self._program: Program | None = None
        self._source = Source(["tensors"], _NAMES)
        self._made: list[str] = []  # an expression for each result
        self._owners: dict[int, Tensor] = {}  # by place, whose `.grad` a result is to become
        self._run: Callable[[list[Tensor]], None] | None = None
        self._places: dict[Buffer, int] = {}  # in the order that the program takes them
        self._wholes: dict[Buffer, Ref] = {}  # how the tensor that is made for each sees it
        for n, buffer in enumerate(inputs):
            self._places.setdefault(buffer, n)

    def _append(self, expression: str) -> int:
        self._made.append(expression)
        return self._input_count + len(self._made) - 1

    def _variable(self, place: int) -> str:
        return f"tensors[{place}]" if place < self._input_count else f"t{place - self._input_count}"

    def _place_of_buffer(self, whole: Ref) -> int:
        """Where a tensor on all of an input or a temporary will be; the latter gets new memory."""
        if (buffer := whole.buffer) not in self._places:
            buffer.given, allocate = True, allocator(whole.layout)
            self._wholes[buffer] = whole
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
            # A gradient is often its buffer in another shape, and then needs no tensor under it.
            is_all = tensor._base is None and _is_reshaped(ref)
            source = self._place_of_buffer(ref if is_all else buffer.whole)
            if ref == self._wholes.get(buffer) and source not in taken:
                return source
            array, storage = (f"{self._variable(source)}.{x}" for x in ("_array", "_storage"))
        layout = name(ref.layout)
        return self._append(
            f"wrap({layout}.within({array}, {ref.offset}), {ref.bits}, {storage}, {layout})"
        )

    def replaces_grad(self, owner: Tensor, place: int) -> None:
        """The tensor at this place may be the old gradient, if nothing else holds that."""
        self._owners[place] = owner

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
        (self._run or self._runner())(tensors)

    def _runner(self) -> Callable[[list[Tensor]], None]:
        source, program = copy.copy(self._source), self.compiled
        source.lines, name = [], source.name
        # An old gradient must outlast a run that fails or is interrupted.
        reusable = {self._places[x]: self._wholes[x].layout for x in program.written_at_once()}
        find = None if current.inference or not self._owners else program.target.grad_finder(Tensor)
        results = range(self._input_count, self._input_count + len(self._made))
        for place, expression in zip(results, self._made):
            line = f"{self._variable(place)} = {expression}"
            if find and place in self._owners and place in reusable:
                owner, layout = name(self._owners[place]), name(reusable[place])
                old = source.call(find, owner, layout)
                line = f"if ({self._variable(place)} := {old}) is None: {line}"
            source.lines.append(line)
        arrays = "".join(f"{self._variable(n)}._array, " for n in self._places.values())
        source.lines.append(f"tensors += [{', '.join(map(self._variable, results))}]")
        source.lines.append(source.call(program, f"({arrays})"))
        self._run = source.function()
        return self._run
