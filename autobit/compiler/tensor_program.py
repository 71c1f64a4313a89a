"""A program as a function from tensors to tensors."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from autobit.compiler.capture.recorder import CaptureRecorder
from autobit.core.base import wrap
from autobit.core.layout import Layout, allocator, memory_of
from autobit.ir.statements import Buffer, Call, Ref
from autobit.programs.program import Program
from autobit.tensor import Tensor


class TensorProgram:
    """Each run gives a list of tensors: the inputs, then whatever has been asked for, by `place`.

    All that a run returns lies on new memory, or on the memory that it does in eager mode.
    """

    def __init__(self, calls: Sequence[Call], inputs: Sequence[Buffer]) -> None:
        self.calls = calls
        self._input_count = len(inputs)
        self._program: Program | None = None
        self._makers: list[Callable[[list[Tensor]], Tensor]] = []
        self._places: dict[Buffer, int] = {}  # in the order that the program takes them
        for n, buffer in enumerate(inputs):
            self._places.setdefault(buffer, n)

    def _append(self, maker: Callable[[list[Tensor]], Tensor]) -> int:
        self._makers.append(maker)
        return self._input_count + len(self._makers) - 1

    def _place_of_buffer(self, buffer: Buffer) -> int:
        """Where a tensor on all of an input or a temporary will be; the latter gets new memory."""
        if buffer not in self._places:
            buffer.given, allocate = True, allocator(buffer.layout)
            layout = Layout.of(allocate())  # NumPy chooses the strides of an empty array
            self._places[buffer] = self._append(lambda _: wrap(allocate(), 0, None, layout))
        return self._places[buffer]

    def place_of_object(self, tensor: Tensor) -> int:
        """Where this very tensor will be."""
        return self._append(lambda _: tensor)

    def place_all(
        self, tensors: Sequence[Tensor], recorder: CaptureRecorder, places: dict[int, int]
    ) -> None:
        """Add to `places`, by tensor id, where the likes of these recorded tensors will be."""
        for tensor in tensors:
            if id(tensor) not in places:
                places[id(tensor)] = self._place(tensor, recorder.ref_of(tensor), places.values())

    def _place(self, tensor: Tensor, ref: Ref, taken: Collection[int]) -> int:
        buffer, layout, offset = ref.buffer, ref.layout, ref.offset
        if buffer.fixed is not None:
            memory, storage = memory_of(buffer.fixed), tensor._storage
            return self._append(
                lambda _: wrap(layout.over(memory, offset), ref.bits, storage, layout)
            )
        source = self._place_of_buffer(buffer)
        if ref == buffer.whole and source >= self._input_count and source not in taken:
            return source

        def view_of_buffer(tensors: list[Tensor]) -> Tensor:
            whole = tensors[source]
            return wrap(layout.within(whole._array, offset), layout.bits, whole._storage, layout)

        return self._append(view_of_buffer)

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
        program = self._program or self.compiled
        for maker in self._makers:
            tensors.append(maker(tensors))
        program(tuple([tensors[n]._array for n in self._places.values()]))
