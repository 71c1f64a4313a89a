"""A box for each node of a tape."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from autobit.bits import BitPolicy
from autobit.dispatch import OPS, ViewOp
from autobit.display.tensors import bit_badges
from autobit.nn import Module
from autobit.tape.custom import FunctionNode
from autobit.tape.nodes import Leaf, Node, Output
from autobit.tape.op_nodes import OpNode
from autobit.tape.views import ViewNode, ViewWriteNode, WriteNode
from autobit.viz import labels
from autobit.viz.diagram import FOLDED, Arrow, Box, Frame
from autobit.viz.labels import counted, form_of
from autobit.viz.names import Names, Path, inferred_paths
from autobit.viz.recording import Call, Notes, Operand, Seen, size_of


def nodes_behind(roots: Sequence[Node]) -> list[Node]:
    """All that the roots depend on, oldest first."""
    seen, pending = set(roots), list(roots)
    while pending:
        fresh = {parent for parent in pending.pop().parents if parent is not None} - seen
        seen |= fresh
        pending += fresh
    return sorted(seen, key=lambda node: -node.turn)


def _title(node: Node) -> str:
    if isinstance(node, OpNode):
        return node.derivative.op
    if isinstance(node, FunctionNode):
        return node.function
    if isinstance(node, ViewWriteNode):
        bits = [badge.text for badge in bit_badges(node.window.bits)]
        return " ".join(["write to", *bits, f"view {list(node.window.shape)}"])
    return {ViewNode: "rebuilt view", WriteNode: "write"}.get(type(node)) or node.name()


def _gradient(box: Box, size: float) -> None:
    if math.isfinite(size):
        box.details.append(f"|grad| {size:.3g}")
    else:
        box.alarm = f"|grad| {size}"


class TapeBoxes:
    """`boxes` has each input before the first op that reads it."""

    def __init__(self, roots: Sequence[Node], names: Names, notes: Notes | None) -> None:
        self.boxes: list[Box] = []
        # The inputs that a collapsed module may absorb, each with the first op that reads it.
        self.readers: dict[Box, Box] = {}
        self.results: dict[Box, list[str]] = {}  # the details of an op that describe its result
        self._names, self._notes = names, notes or Notes()
        self._of: dict[Node | Seen, Box] = {}
        self._bits: dict[Node, int | None] = {}  # None where the tape cannot tell
        self._before_model = 0  # where an input goes that belongs to no module
        self._frames: dict[Path, Frame] = {}
        self._outputs: dict[Node, list[Output]] = {}

        nodes = nodes_behind(roots)
        for node in nodes:
            if isinstance(node, Output):
                self._outputs.setdefault(node.source, []).append(node)
        ops = [node for node in nodes if not isinstance(node, (Leaf, Output))]
        paths = list(map(notes.modules_at, ops)) if notes else inferred_paths(ops, names.owners)
        self._name_models(list(dict.fromkeys(path[0] for path in paths if path)))
        for node, path in zip(ops, paths):
            self._add_op(node, self._frames_of(path))
        for root in roots:
            if not isinstance(root, Leaf):
                self._of[root].fill = labels.GREEN
            elif root not in self._of:
                self._add_leaf(root, None)

    def _name_models(self, models: list[Module]) -> None:
        for model in models:
            self._names.add(type(model).__name__ if len(models) > 1 else "", model)

    def _frames_of(self, path: Path) -> tuple[Frame, ...]:
        for n, module in enumerate(path, 1):
            if path[:n] not in self._frames:
                self._frames[path[:n]] = Frame(self._names.of_module(module))
        return tuple([self._frames[path[:n]] for n in range(1, len(path) + 1)])

    def _add_op(self, node: Node, frames: tuple[Frame, ...]) -> None:
        if not (frames and self.boxes and self.boxes[-1].frames[:1] == frames[:1]):
            self._before_model = len(self.boxes)
        call = self._notes.calls.get(node) or Call([None] * len(node.parents))
        box = Box(_title(node), [], frames=frames, counts=Counter(op=1))
        numbers = [labels.number(x) for x in call.operands if not isinstance(x, Operand | None)]
        box.title += f" ({', '.join(numbers)})" if numbers else ""
        for parent, operand in zip(node.parents, call.operands):
            self._add_arrow(box, parent, operand if isinstance(operand, Operand) else None)
        results: Sequence[Node] = self._outputs.get(node) or [node]
        if given := [self._names.of_nodes[x] for x in results if x in self._names.of_nodes]:
            box.title = f"{', '.join(given)} = {box.title}"
        box.details += list(dict.fromkeys(form_of(x.shape, x.dtype) for x in results))[:3]
        size, backward_copies = self._notes.backwards.get(node, (None, 0))
        if size is not None:
            _gradient(box, size)
        self.results[box] = list(box.details)
        for copies, when in (call.copies, "forward"), (backward_copies, "backward"):
            box.details += [f"{counted(copies, 'fallback copy')} in {when}"] if copies else []
            box.counts["fallback copy"] += copies
        box.counts["folded bit"] = sum(x.bits.bit_count() for x in box.arrows if x.fate is FOLDED)
        bits = self._bits_made_by(node)
        for result in results:
            self._of[result], self._bits[result] = box, bits
        self.boxes.append(box)

    def _add_arrow(self, box: Box, parent: Node | None, operand: Operand | None) -> None:
        if isinstance(parent, Leaf) and parent not in self._of:
            self._add_leaf(parent, box)
        if parent is not None and operand is not None:
            self._bits[parent] = operand.bits
            box.arrows.append(Arrow(self._of[parent], operand.bits, operand.fate))
        elif parent is not None:
            box.arrows.append(Arrow(self._of[parent], self._bits[parent] or 0))
        elif operand is not None and (operand.bits or self._name_of(operand.seen)):
            if operand.seen not in self._of:
                self._add_constant(operand.seen, box)
            box.arrows.append(Arrow(self._of[operand.seen], operand.bits, operand.fate))

    def _bits_made_by(self, node: Node) -> int | None:
        """Only views carry bits, and each view op says how it changes them."""
        if isinstance(node, ViewNode):
            return node.window.bits
        if isinstance(node, ViewWriteNode):
            return node.whole.bits
        if not isinstance(node, OpNode):
            return None
        op, source = OPS.get(node.derivative.op), node.parents[0]
        if not isinstance(op, ViewOp):
            return None if op is None or op.bits is BitPolicy.FALL_THROUGH else 0
        bits = self._bits[source] if source else None
        return None if bits is None else op.bits_after(bits, node.params)

    def _add_leaf(self, leaf: Leaf, reader: Box | None) -> None:
        tensor, name = leaf.variable, self._names.of_nodes.get(leaf, "leaf")
        box = self._of[leaf] = Box(name, [form_of(leaf.shape, leaf.dtype)], labels.BLUE)
        self._bits[leaf] = None if tensor is None else tensor._bits
        if tensor is not None and tensor._grad is not None and tensor.is_cpu:
            _gradient(box, size_of(tensor._grad))
        is_parameter = leaf in self._names.owners
        box.counts["parameter" if is_parameter else "input"] = 1
        self._place_input(box, reader if is_parameter else None)

    def _name_of(self, seen: Seen) -> str | None:
        base = seen.base and self._names.of_tensor(seen.base())
        return self._names.of_tensor(seen.tensor()) or (f"view of {base}" if base else None)

    def _add_constant(self, seen: Seen, reader: Box) -> None:
        box = self._of[seen] = Box(self._name_of(seen) or "constant", [seen.form], labels.GREY)
        box.counts["constant"] = 1
        self._place_input(box, None if id(seen.tensor()) in self._names.arguments else reader)

    def _place_input(self, box: Box, reader: Box | None) -> None:
        if reader is None:
            self.boxes.insert(self._before_model, box)
            self._before_model += 1
        else:
            box.frames, self.readers[box] = reader.frames, reader
            self.boxes.append(box)
