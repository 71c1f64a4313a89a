"""The interceptor that runs each op and notes it as a `Call` on buffers."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from autobit.compiler.capture.callbacks import CallbackWatch
from autobit.compiler.capture.origins import OnMeta, Unreplayable
from autobit.core.layout import Array, Layout, address, elsewhere
from autobit.core.modes import current, interceptors
from autobit.core.storage import Storage
from autobit.dispatch import FusedOp, Op, Operands, Params, ViewOp
from autobit.fallbacks import meta
from autobit.ir.statements import Buffer, Call, Ref, constant_table
from autobit.ops.callbacks import CALLBACK
from autobit.ops.copies.writes import COPY
from autobit.ops.creation.filled import FULL
from autobit.ops.views.strided import WINDOW
from autobit.targets.numpy.plans import without_compiling
from autobit.tensor import Tensor

Result = TypeVar("Result")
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
    """A tensor that is neither a declared input nor made by a recorded op lies on fixed memory."""

    def __init__(self, on_fixed: Callable[[Tensor], None], refuse: Callable[[Unreplayable], None]):
        self.calls: list[Call] = []
        self.fixed: list[Buffer] = []
        self.writes: set[tuple[Buffer, Storage]] = set()
        # Set if an op raises, which matters only if the function returns all the same.
        self.caught: Unreplayable | None = None
        self.users_callbacks: list[Call] = []  # in which the user's code ran
        self.read_by_callbacks: list[Tensor] = []
        self.has_fixed_options = self._is_rehearsing = False
        self._options_read: list[tuple[Call, list[float]]] = []
        self._on_fixed, self.refuse = on_fixed, refuse
        self._roots = _Homes()
        # An input is known by the views taken of it: another call may give it another storage.
        self._input_views = _Homes()
        self._fixed_views = _Homes()
        self._input_roots: set[int] = set()

    def declare_input(self, tensor: Tensor) -> Buffer:
        """The buffer of a tensor that each call supplies anew."""
        array = tensor._array
        home = self._input_views.get(array) or (
            Buffer(Layout.of(array), given=True),
            address(array),
        )
        self._input_views[array] = home
        self._input_roots.add(id(tensor._storage.root))
        return home[0]

    def ref_of(self, tensor: Tensor) -> Ref:
        array, root = tensor._array, tensor._storage.root
        home = self._input_views.get(array) or self._roots.get(root)
        if home is None:
            home = self._roots[root] = Buffer(Layout.of(root), fixed=root), address(root)
            self.fixed.append(home[0])
        buffer, start = home
        if buffer.fixed is not None and not self._fixed_views.get(array):
            self._on_fixed(tensor)
        layout, is_whole = tensor._layout, array is root and not buffer.given
        offset = address(array) - start if layout.size and not is_whole else 0
        return Ref(buffer, offset, layout.dtype, layout.shape, layout.strides, layout.bits)

    def buffers_used(self, results: Iterable[Tensor]) -> dict[Buffer, None]:
        """The buffers of the calls and of these tensors, in order."""
        refs = [x for call in self.calls for x in (*call.operands, *call.results) if type(x) is Ref]
        return dict.fromkeys(ref.buffer for ref in (*refs, *map(self.ref_of, results)))

    def differs_in_a_replay(self, tensor: Tensor) -> bool:
        """Whether a replay has other memory in its place, or may not yet have written to it."""
        root = tensor._storage.root
        home = self._roots.get(root)
        is_written = any(buffer.fixed is root for buffer, _ in self.writes)
        return id(root) in self._input_roots or bool(home and home[0].fixed is None) or is_written

    def may_have_used(self, tensor: Tensor) -> bool:
        root = tensor._storage.root
        return id(root) in self._input_roots or self._roots.get(root) is not None

    def settle_options(self) -> None:
        """Fix the numbers that the function changed after they were read: a replay could not."""
        for call, numbers in self._options_read:
            if repr([*map(float, call.params["function"]())]) != repr(numbers):
                call.params["function"], self.has_fixed_options = numbers.copy, True
        self._options_read = []

    def rehearse(self, work: Callable[[], Result]) -> Result | None:
        """Record other calls, of work that nobody has asked for yet. None if it cannot be."""

        def stop(refusal: Unreplayable) -> None:
            raise refusal

        self.calls, self.refuse, self._is_rehearsing = [], stop, True
        try:
            with interceptors((self,)), without_compiling():
                return work()
        except Exception:  # it will come again if the work is ever asked for
            return None

    def observe(self, tensor: Tensor, reason: str) -> None:
        what = f"{reason} hands a tensor's values to Python"
        remedy = "return the tensor and read it outside, or choose with autobit.where"
        self.refuse(Unreplayable(what, remedy))

    def execute(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        hook, below, observer = sys.getprofile(), current.interceptors, current.observer
        try:
            # Kernels read no state, and may import or compile at length.
            sys.setprofile(None)
            current.observer = None
            if (elsewhere and meta.applies((*operands, target))) or "device" in params:
                self.refuse(OnMeta())
                if target is None:
                    return op.execute(operands, params)
                return op.execute_into(target, operands, params)
            if isinstance(op, FusedOp):
                current.interceptors = (self,)
                return op.execute(operands, params)
            if isinstance(op, ViewOp):
                return self._view(op, operands, params)
            return self._record(op, operands, params, target)
        except BaseException:
            what = f"the function catches an error of {op.name}, which may depend on values"
            self.caught = Unreplayable(what, "catch it outside")
            raise
        finally:
            current.interceptors, current.observer = below, observer
            sys.setprofile(hook)

    def _view(self, op: Op, operands: Operands, params: Params) -> Any:
        (source,) = operands
        if op is WINDOW and id(source._storage.root) in self._input_roots:
            what = "as_strided looks at where an argument lies in its storage"
            self.refuse(Unreplayable(what, "clone the argument first"))
        buffer = self.ref_of(source).buffer
        result = op.execute(operands, params)
        home = self._input_views.get(source._array)
        for view in result if type(result) is tuple else (result,):
            if home is not None:
                self._input_views[view._array] = home
            elif buffer.fixed is not None:
                self._fixed_views[view._array] = buffer, 0
        return result

    def _record(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        if not op.static_shape:
            what = f"the shape of the result of {op.name} depends on values"
            self.refuse(Unreplayable(what, "keep the shape, and mask with autobit.where"))
        if self._is_rehearsing:
            is_lasting = target is not None and not self.ref_of(target).buffer.is_temporary
            if is_lasting or not op.repeatable:
                self.refuse(
                    Unreplayable("a rehearsal would leave a trace", "run it when it is due")
                )
        given = tuple([self.ref_of(x) if isinstance(x, Tensor) else x for x in operands])
        if target is not None:
            written = self.ref_of(target)
            op.execute_into(target, operands, params)
            if not written.buffer.is_temporary:
                self.writes.add((written.buffer, target._storage))
            self.calls.append(Call(op, given, dict(params), (written,), True))
            return None
        callback = CallbackWatch(self.read_by_callbacks, self.refuse)
        if op is CALLBACK and not params["pure"]:
            self.settle_options()
            result = callback.run(op, operands, params)
        else:
            result = op.execute(operands, params)
        tensors = result if type(result) is tuple else (result,)
        for tensor in tensors:
            self._roots[tensor._array] = Buffer(tensor._layout), address(tensor._array)
        results = tuple(map(self.ref_of, tensors))
        if op.repeatable and op is not FULL and Ref not in map(type, given):
            for tensor, ref in zip(tensors, results):
                table = constant_table(tensor._array.copy(order="K"))
                self.calls.append(Call(COPY, (table,), {}, (ref,), False))
        else:
            self.calls.append(Call(op, given, dict(params), results, False))
            if op is CALLBACK and params["pure"]:
                self._options_read.append((self.calls[-1], [x._array.item() for x in tensors]))
            self.users_callbacks += self.calls[-1:] * callback.ran_users_code
        return result
