"""The interceptor that runs each op and notes it as a `Call` on buffers."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from autobit.core.gpu import on_host
from autobit.core.layout import Array, Layout, address
from autobit.core.modes import call_switched, current, grad_modes, intercepted
from autobit.core.substitution import formulas_in
from autobit.dispatch import FusedOp, Op, Operands, Params, ViewOp
from autobit.ir.statements import Buffer, Call, Ref, constant_table
from autobit.ops.copies.writes import COPY
from autobit.ops.creation.filled import FULL
from autobit.ops.views.strided import WINDOW
from autobit.programs.stand_ins import layout_of_array, results, start_of, views
from autobit.tensor import Tensor

_Home = tuple[Buffer, int]  # a buffer, and the address at which it starts now


class _Homes:
    """Arrays by identity, held weakly so that recording takes no more memory than eager mode."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Array], _Home]] = {}

    def __setitem__(self, array: Array, home: _Home) -> None:
        self._entries[id(array)] = weakref.ref(array), home

    def get(self, array: Array) -> _Home | None:
        entry = self._entries.get(id(array))
        return entry[1] if entry and entry[0]() is array else None


class Recorder:
    """A tensor that is neither a declared input nor made by a recorded op lies on fixed memory.

    One without values works on stand-ins, by the ops' shape rules.
    """

    has_values = True

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.fixed: list[Buffer] = []
        self._roots = _Homes()
        # An input is known by the views taken of it: another call may give it another storage.
        self._input_views = _Homes()
        self._fixed_views = _Homes()
        self._input_roots: set[int] = set()
        # One Ref serves all the uses of a whole result, which spares the collector most of them.
        self._wholes: dict[Buffer, Ref] = {}

    def refuse(self, what: str, remedy: str) -> None:
        """Hear of something that the calls do not repeat."""
        raise NotImplementedError

    def meets_fixed_memory(self, tensor: Tensor) -> None:
        raise NotImplementedError

    def declare_input(self, tensor: Tensor, buffer: Buffer | None = None) -> Buffer:
        """The buffer of a tensor that each call supplies anew."""
        array = tensor._array
        home = self._input_views.get(array) or (
            buffer or Buffer(layout_of_array(array), given=True),
            start_of(array),
        )
        self._input_views[array] = home
        self._input_roots.add(id(tensor._storage.root))
        return home[0]

    def declare_result(self, array: Array, buffer: Buffer) -> None:
        self._roots[array], self._wholes[buffer] = (buffer, start_of(array)), buffer.whole

    def declare_twin(self, tensor: Tensor, twin: Tensor) -> None:
        """Know a tensor that is the same view as another, through an array of its own."""
        if home := self._input_views.get(twin._array):
            self._input_views[tensor._array] = home

    def knows(self, root: Array) -> bool:
        """Whether this memory is a result's, or fixed."""
        return self._roots.get(root) is not None

    def ref_of(self, tensor: Tensor) -> Ref:
        array, root = tensor._array, tensor._storage.root
        home = self._input_views.get(array) or self._roots.get(root)
        if home is None:
            home = self._roots[root] = Buffer(Layout.of(root), fixed=root), address(root)
            self.fixed.append(home[0])
        buffer, start = home
        layout, is_whole = tensor._layout, array is root and not buffer.given
        if is_whole and layout is buffer.layout and (whole := self._wholes.get(buffer)):
            return whole
        if buffer.fixed is not None and not self._fixed_views.get(array):
            self.meets_fixed_memory(tensor)
        offset = start_of(array) - start if layout.size and not is_whole else 0
        return Ref(buffer, offset, layout.dtype, layout.shape, layout.strides, layout.bits)

    def observe(self, tensor: Tensor, reason: str) -> None:
        what = f"{reason} hands a tensor's values to Python"
        self.refuse(what, "return the tensor and read it outside, or choose with autobit.where")

    def execute(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        if isinstance(op, FusedOp):
            return call_switched({"interceptors": (self,)}, op.execute, operands, params)
        if isinstance(op, ViewOp):
            return self._view(op, operands, params)
        return self.record(op, operands, params, target)

    def _view(self, op: ViewOp, operands: Operands, params: Params) -> Any:
        (source,) = operands
        if op is WINDOW and id(source._storage.root) in self._input_roots:
            what = "as_strided looks at where an argument lies in its storage"
            self.refuse(what, "clone the argument first")
        home = self._input_views.get(source._array)
        known = home or self._roots.get(source._storage.root)
        buffer = known[0] if known and known[0].fixed is None else self.ref_of(source).buffer
        result = op.execute(operands, params) if self.has_values else views(op, source, params)
        for view in result if type(result) is tuple else (result,):
            if home is not None:
                self._input_views[view._array] = home
            elif buffer.fixed is not None:
                self._fixed_views[view._array] = buffer, 0
        return result

    def run(self, op: Op, operands: Operands, params: Params) -> Any:
        return op.execute(operands, params) if self.has_values else results(op, operands, params)

    def record(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        """Run an op that has a kernel, and note it."""
        if not op.static_shape:
            what = f"the shape of the result of {op.name} depends on values"
            self.refuse(what, "keep the shape, and mask with autobit.where")
        given = tuple([self.ref_of(x) if isinstance(x, Tensor) else x for x in operands])
        if target is not None:
            written = self.ref_of(target)
            if self.has_values:
                op.execute_into(target, operands, params)
            self.calls.append(Call(op, given, dict(params), (written,), True))
            return None

        result = self.run(op, operands, params)
        tensors = result if type(result) is tuple else (result,)
        for tensor in tensors:
            self.declare_result(tensor._array, self.buffer_for(tensor))
        refs = tuple(map(self.ref_of, tensors))
        is_table = op.repeatable and op is not FULL and Ref not in map(type, given)
        if is_table and (self.has_values or not formulas_in((given, params))):
            made = result if self.has_values else op.execute(operands, params)
            for tensor, ref in zip(made if type(made) is tuple else (made,), refs):
                table = constant_table(on_host(tensor._array).copy(order="K"))
                self.calls.append(Call(COPY, (table,), {}, (ref,), False))
        else:
            self.calls.append(Call(op, given, dict(params), refs, False))
        return result

    def buffer_for(self, result: Tensor) -> Buffer:
        return Buffer(result._layout)


_NO_MODES: dict[str, Any] = dict.fromkeys(["listeners", "vmaps", "duals", "saving"], ())
_NO_MODES |= {"observer": None, "function_modes": (), "autocast": False, "devices": (None,)}
_NO_MODES |= grad_modes(False, False)


def apart(
    interceptors: tuple[Any, ...],
    function: Callable[..., Any],
    *args: Any,
    passengers: list[Any] | None = None,
) -> Any:
    """Call a function in no mode but these, and unseen by the stream."""
    pulse = current.pulse
    before = pulse.stream, pulse.patience, pulse.is_held, pulse.passengers
    intercepted.append(None)
    try:
        pulse.stream, pulse.is_held, pulse.passengers = None, True, passengers
        return call_switched({**_NO_MODES, "interceptors": interceptors}, function, *args)
    finally:
        pulse.stream, pulse.patience, pulse.is_held, pulse.passengers = before
        intercepted.pop()
