"""The listener that follows each NaN and infinity from the op that made it.

Note [A fault waits]
Healthy code makes such values and masks them: `where(x > 0, log(x), 0)`, the logarithm of an
attention mask, the slope of `sqrt(relu(x))`. So a fault is described at its birth, and follows the
values from op to op. An op that leaves none of them closes it. It is raised once no mask can help:
when it is reduced to one number, or reaches backward, a leaf, Python or the end of the block.

A fused op and a built-in backward rule count as one step. A Function is the user's code, so the
ops inside it count as well. So do those inside a step of `vmap`, since only they show every sample.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from autobit.autograd.anomaly import faults as values
from autobit.autograd.anomaly.faults import (
    Fault,
    Inputs,
    Unpicked,
    is_bad,
    is_elementwise,
    named,
    stored,
)
from autobit.autograd.anomaly.ledger import Faults, Ledger
from autobit.autograd.anomaly.sites import CALLS, Call, Witness, maker_of
from autobit.core.base import TensorBase, wrap
from autobit.core.gpu import may_share_memory
from autobit.core.listeners import Run, tensors_in, users_line
from autobit.dispatch import ViewOp
from autobit.ops.pointwise.selection import WHERE
from autobit.tape.custom import FunctionNode
from autobit.tape.nodes import Leaf, Node, Output
from autobit.tape.op_nodes import OpNode

_CASTS = {"clone": "the cast to {}", "copy": "the copy into {}"}
_TESTS = ("isfinite", "isinf", "isnan", "isneginf", "isposinf")


def _survives(op: Any, operands: Sequence[Any], position: int, result: TensorBase) -> bool:
    """Whether the bad elements of an operand are still bad in a result."""
    if not is_bad(result):
        return False
    if not is_elementwise(op):
        return True
    left = ~np.isfinite(stored(operands[position])) & ~np.isfinite(stored(result))
    if op is WHERE:
        left = left & (stored(operands[0]) == (position == 1))
    return bool(left.any())


def _reduces_to_one(op: Any, operands: Sequence[Any], results: Sequence[TensorBase]) -> bool:
    if op.selects or not is_bad(results[0]):
        return False
    return results[0]._layout.size == 1 and any(x._layout.size > 1 for x in tensors_in(operands))


def _inputs_of(node: Node, call: Call | None) -> Inputs:
    """The operands of a node's forward call, and then whatever else it saved."""
    inputs = dict(named(call.op, call.operands) if call else ())
    if isinstance(node, FunctionNode):
        saved = {f"saved tensor {n}": x[0] for n, x in enumerate(node.saved or ())}
    else:
        saved = node.saved() if isinstance(node, OpNode) else {}
    given = [x._array for x in inputs.values() if isinstance(x, TensorBase)]
    for name, x in saved.items():
        if isinstance(x, TensorBase) and not any(x._array is array for array in given):
            inputs[name] = x
    return list(inputs.items())


def _has_samples(values: Any) -> bool:
    return any(x._storage.levels for x in tensors_in(values))


def _all_samples(tensor: TensorBase) -> TensorBase:
    while tensor._storage.levels:
        tensor = tensor._storage.batch[1]
    return tensor


def _is_leaf(tensor: TensorBase) -> bool:
    return isinstance((tensor if tensor._base is None else tensor._base)._node, Leaf)


class Detector(Witness):
    def __init__(self) -> None:
        super().__init__()
        self._ledger = Ledger()
        self._hidden = False  # inside a step
        self._unpicked: weakref.WeakKeyDictionary[Node, Unpicked] = weakref.WeakKeyDictionary()

    def finish(self) -> None:
        if self._ledger.open:
            self._ledger.fail(tuple(self._ledger.open), "the block ended, and no op had masked it")

    def _one_step(self, run: Run) -> Any:
        before, self._hidden = self._hidden, True
        try:
            return run()
        finally:
            self._hidden = before

    def _faults_in(self, value: Any) -> Faults:
        faults = self._ledger.held_by(value)
        return faults if faults and is_bad(value) else ()

    def _follow(self, op: Any, operands: Sequence[Any], results: Sequence[TensorBase]) -> Faults:
        """The faults that a step hands on. Those that it masks are closed."""
        carried: Faults = ()
        masked: Faults = ()
        inexact = list(filter(values.is_inexact, results))
        for position, operand in enumerate(operands if self._ledger else ()):
            faults = self._faults_in(operand)
            if faults and any(_survives(op, operands, position, x) for x in inexact):
                carried += faults
            # An infinity has its place in an order, as in `argmax(log(p))`. A NaN has none.
            elif faults and (
                inexact or not (values.has_nan(operand) or getattr(op, "name", "") in _TESTS)
            ):
                masked += faults
        self._ledger.close(fault for fault in masked if fault not in carried)
        return carried

    def _judge(
        self,
        name: str,
        op: Any,
        operands: Sequence[Any],
        params: dict[str, Any],
        results: Sequence[TensorBase],
    ) -> Faults:
        """The faults in the results of a forward step, whether handed on or made by it."""
        faults = self._follow(op, operands, results)
        if isinstance(op, ViewOp) or not tensors_in(operands):
            return faults
        elementwise = is_elementwise(op)
        for result in filter(is_bad, results):
            mask = values.new_bad_elements(result, [*operands, *params.values()], elementwise)
            if mask is None:
                continue
            site = self.site(_CASTS[name].format(result._dtype) if name in _CASTS else name)
            infinities = [fault for fault in faults if fault.kind == "inf"]
            if infinities and values.is_nan_from_inf(mask, operands, elementwise):
                infinities[0].became_nan_in(site)
                continue
            aligned = elementwise or (isinstance(op, type) and values.all_like(operands, result))
            fault = values.forward_fault(site, result, mask, named(op, operands), aligned)
            faults += self._ledger.add(fault)
            if site.by_engine:
                self._ledger.fail((fault,), "at once, during backward")
        return faults

    def _hand_on(self, faults: Faults, results: Sequence[TensorBase], call: Call | None) -> None:
        if call:
            call.faults = faults
        for result in filter(is_bad, results if faults else ()):
            self._ledger.hold(result, faults)

    def _refuse_stored(self, name: str, faults: Faults) -> None:
        site = self.site(name)
        if site.stores_gradient:
            self._ledger.fail(faults, f"it reached a leaf's gradient, at {site.line}")

    def op(self, op: Any, operands: Sequence[Any], params: dict[str, Any], run: Run) -> Any:
        if _has_samples(operands):
            earlier, result = set(self._ledger.open), super().op(op, operands, params, run)
            self._leaving(earlier, tensors_in(result))
            return result
        result = self._one_step(run)
        call = self.called(op.name, op, operands, result)
        results = [x for x in tensors_in(result) if not x._storage.levels]
        if self._hidden or not (faults := self._judge(op.name, op, operands, params, results)):
            return result
        self._refuse_stored(op.name, faults)
        handed_in = [fault for x in operands for fault in self._faults_in(x)]
        if _reduces_to_one(op, operands, results) and any(not x.in_gradient for x in handed_in):
            self._ledger.fail(faults, f"it spoiled the result of {self.site(op.name)}")
        self._hand_on(faults, results, call)
        return result

    def write(self, op: Any, target: Any, operands: Sequence[Any], run: Run) -> Any:
        if self._hidden or not values.is_inexact(target) or _has_samples([target, *operands]):
            return run()
        old, held = wrap(target._array.copy(), target._bits), self._faults_in(target)
        given = [self._copy_if_written(x, target, old) for x in operands]
        for source in tensors_in(operands):
            if (node := maker_of(source)) and (call := CALLS.get(node)):
                call.preserve(target, old)
        result = self._one_step(run)
        try:
            faults = self._judge(op.name, op, given, {}, [target])
            if faults:
                self._refuse_stored(op.name, faults)
                site = self.site(op.name)
                if site.by_optimizer or _is_leaf(target):
                    self._ledger.fail(faults, f"{site} would write it to a parameter or its state")
        except RuntimeError:
            if target.is_cuda:
                target._array.fill_from(old._array)
            else:
                target._array[...] = old._array
            raise
        if held and not is_bad(target):
            self._ledger.close(held)
            self._ledger.forget_if_clean(target)
        self._hand_on(faults, [target], None)
        return result

    def _copy_if_written(self, operand: Any, target: TensorBase, old: TensorBase) -> Any:
        if not isinstance(operand, TensorBase):
            return operand
        if not may_share_memory(operand._array, target._array):
            return operand
        copy = old if operand is target else wrap(operand._array.copy(), operand._bits)
        self._hand_on(self._ledger.held_by(operand), [copy], None)
        return copy

    def function(self, function: type, args: Sequence[Any], run: Run) -> Any:
        if self._hidden:
            return super().function(function, args, run)
        earlier = set(self._ledger.open)
        result = run()
        name, results = function.__name__, tensors_in(result)
        call = self.called(name, function, args, result)
        faults = self._leaving(earlier, results)
        if not _has_samples([*args, *results]):
            self._hand_on(faults or self._judge(name, function, args, {}, results), results, call)
        return result

    def _leaving(self, earlier: set[Fault], results: Sequence[TensorBase]) -> Faults:
        """The faults in the results of a step seen from inside. Its other ones are closed."""
        faults = tuple([fault for x in results for fault in self._faults_in(_all_samples(x))])
        self._ledger.close(self._ledger.open.keys() - earlier - set(faults))
        return faults

    def read(self, tensor: Any, run: Run) -> Any:
        if not self._hidden and (faults := self._ledger.still_open(self._faults_in(tensor))):
            self._ledger.fail(faults, f"Python read it, at {users_line()}")
        return run()

    def node(self, node: Any, grad: Any, needs: Sequence[Any], run: Run) -> Any:
        if self._hidden:
            return super().node(node, grad, needs, run)
        call, earlier = CALLS.get(node), set(self._ledger.open)
        if faults := self._ledger.still_open(call.faults if call else ()):
            self._ledger.fail(faults, f"backward reached it, at {users_line()}")
        batched = _has_samples(grad) or bool(getattr(node, "levels", ()))
        is_open = batched or isinstance(node, FunctionNode)
        with self._in_backward_of(node):
            grads = run() if is_open else self._one_step(run)
        wanted = [(_all_samples(x), to) for x, to in zip(grads, needs) if to and x is not None]
        results, given = [x for x, _ in wanted], list(map(_all_samples, tensors_in(grad)))
        inside = self._leaving(earlier, results) if is_open else ()
        for fault in inside:
            if fault not in earlier and fault.kind == "nan":
                fault.advice = values.advice_for(given, None, self._unpicked.get(node))
        carried = inside + self._follow(node, given, results)
        for result, parent in wanted:
            if is_bad(result):
                faults = carried or self._backward_fault(node, given, result)
                self._hand_on(faults, [result], None)
                # A hook may yet clean a leaf's gradient, and a Function that of its own leaf.
                if isinstance(parent, Leaf) and not (parent.watchers or self._within):
                    self._ledger.fail(faults, f"it reached a leaf's gradient, at {users_line()}")
        self._note_unpicked(node, call)
        return grads

    def _backward_fault(self, node: Node, grad: Any, result: TensorBase) -> Faults:
        call = CALLS.get(node)
        inputs = _inputs_of(node, call)
        earlier = [fault for _, x in inputs for fault in self._faults_in(x)]
        fault = values.backward_fault(
            node, call, grad, result, inputs, self._unpicked.get(node), next(iter(earlier), None)
        )
        return self._ledger.add(fault)

    def _note_unpicked(self, node: Node, call: Call | None) -> None:
        """Tell the parents of a node about the nearest `where` that left elements of them out."""
        inherited = self._unpicked.pop(node, None)
        if inherited and not (call and is_elementwise(call.op)):
            inherited = inherited._replace(mask=None)
        condition = call.operands[0] if call and call.op is WHERE else None
        for position, parent in enumerate(node.parents):
            unpicked = inherited
            if call and condition is not None and parent:
                mask = np.broadcast_to(stored(condition) != (position == 1), node.shape)
                unpicked = Unpicked(call.site, mask) if mask.any() else inherited
            if unpicked and parent and not isinstance(parent, Leaf):
                self._unpicked[parent.source if isinstance(parent, Output) else parent] = unpicked
